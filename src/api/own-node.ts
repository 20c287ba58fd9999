import type { Worker } from "../../gen/ateapi/worker_pb.js";
import type { Ledger } from "../domain/ledger.js";
import { notFound } from "../domain/objects.js";
import { WORKERS } from "../domain/workers/tables.js";
import { workerWithDefaults } from "../model/defaults.js";
import { unscoped } from "../model/refs.js";
import { Refusal } from "../model/refusal.js";
import { workerClass } from "../model/sandbox-class.js";
import { allowsLabels, ANYONE, type Caller, type CreateGrant, speaksFor } from "./caller.js";

// What keeps an agent to its own node. These need the worker, so they run inside the command.

export function isOwnWorker(ledger: Ledger, caller: Caller, name: string): boolean {
  const worker = ledger.get(WORKERS, unscoped(name));
  return worker !== undefined && speaksFor(caller, worker);
}

/** Another node's worker is refused exactly as an absent one is. A worker that an agent created needs its class granted. */
export function requireOwnWorker(ledger: Ledger, caller: Caller, name: string, sandboxClass: string): void {
  const worker = ledger.get(WORKERS, unscoped(name));
  if (!worker || !speaksFor(caller, worker)) throw notFound(WORKERS, { atespace: "", name });
  if (!worker.status?.createdBy || workerClass(worker) !== undefined || sandboxClass === "") return;
  if (
    caller === ANYONE ||
    caller.createGrants.some((grant) => covers(grant, worker) && grant.classes.includes(sandboxClass))
  )
    return;
  throw new Refusal(
    "PERMISSION_DENIED",
    `no create grant of ${caller.subject} allows class ${sandboxClass} for worker ${name}; add the class to the grant in the policy`,
  );
}

/** The worker that an agent asked to create, tied to the node in its credential. */
export function ownWorkerSpec(caller: Caller, spec: Worker): Worker {
  const { name = "", podUid = "" } = caller.node ?? {};
  if (!name || (spec.nodeName || name) !== name || (spec.workerPodUid || podUid) !== podUid) {
    throw new Refusal(
      "PERMISSION_DENIED",
      `${caller.subject} may create workers only for the node that its credential names (${name || "none"}); leave node_name and worker_pod_uid unset`,
    );
  }
  const worker = workerWithDefaults({ ...spec, nodeName: name, workerPodUid: podUid });
  if (caller.createGrants.some((grant) => covers(grant, worker))) return worker;
  throw new Refusal(
    "PERMISSION_DENIED",
    `no create grant of ${caller.subject} allows a worker in pool ${worker.workerNamespace}/${worker.workerPool} with these labels; add one to its agent binding in the policy, or have a controller create the worker`,
  );
}

function covers(grant: CreateGrant, worker: Worker): boolean {
  return (
    grant.pools.includes(worker.workerPool) &&
    grant.namespaces.includes(worker.workerNamespace) &&
    allowsLabels(grant, worker.labels)
  );
}
