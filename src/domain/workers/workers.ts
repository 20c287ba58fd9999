import { create } from "@bufbuild/protobuf";
import { type Worker, WorkerSchema, WorkerState, WorkerStatusSchema } from "../../../gen/ateapi/worker_pb.js";
import { TimerKind } from "../../../gen/berth/store/v1/store_pb.js";
import { sameLabels } from "../../model/labels.js";
import { metadataOf, present, type Ref } from "../../model/refs.js";
import { invalid, Refusal, type Violation } from "../../model/refusal.js";
import { endPauses, endSandboxes } from "../actors/endings.js";
import { dropEndedRuns } from "../crashes/crashes.js";
import type { Ledger } from "../ledger.js";
import { find, findGuarded, type Guard, insert, save } from "../objects.js";
import { announceWorker, cancelTimer, saveStatus } from "./status.js";
import { ASSIGNMENTS, WORKERS } from "./tables.js";

const { field } = WorkerSchema;
const IMMUTABLE = ["workerNamespace", "workerPool", "nodeName", "workerPod", "workerPodUid", "ips"] as const;

export function createWorker(ledger: Ledger, spec: Worker, createdBy = ""): Worker {
  const status = create(WorkerStatusSchema, {
    state: WorkerState.ACTIVE,
    observedEpoch: spec.epoch,
    createdBy,
  });
  return announceWorker(ledger, "worker created", insert(ledger, WORKERS, { ...withDefaults(spec), status }));
}

export function updateWorker(ledger: Ledger, spec: Worker): Worker {
  const ref = metadataOf(spec);
  const before = findGuarded(ledger, WORKERS, ref, ref);
  checkUpdate(before, withDefaults(spec));
  const { labels, epoch } = spec;
  if (epoch === before.epoch && sameLabels(labels, before.labels)) return before;

  // A rise from 0 only means that the controller has begun to count, and an agent says itself what it lost.
  const restarted = epoch > before.epoch && before.epoch > 0n && !before.status?.agent;
  if (restarted) {
    const cause = { reason: "WorkerRestarted", message: `worker ${ref.name} restarted (epoch ${epoch})` };
    endSandboxes(ledger, ledger.inScope(ASSIGNMENTS, ref.name), cause);
  }
  const worker = find(ledger, WORKERS, ref);
  const status = { ...present(worker.status), observedEpoch: epoch };
  const updated = save(ledger, WORKERS, { ...worker, labels, epoch, status });
  return announceWorker(ledger, restarted ? "worker restarted" : "worker updated", updated);
}

export function setWorkerState(ledger: Ledger, ref: Ref, state: WorkerState): Worker {
  const worker = find(ledger, WORKERS, ref);
  const status = present(worker.status);
  if (status.state === state) return worker;
  if (status.state === WorkerState.DRAINING) {
    throw new Refusal(
      "WORKER_DRAINING",
      `worker ${ref.name} is DRAINING, which is final; delete it and create it again to bring it back`,
    );
  }
  return announceWorker(ledger, "worker updated", saveStatus(ledger, worker, { state }), WorkerState[state]);
}

export function deleteWorker(ledger: Ledger, ref: Ref, guard: Guard | undefined): Worker {
  const worker = findGuarded(ledger, WORKERS, ref, guard);
  const cause = { reason: "WorkerDeleted", message: `worker ${ref.name} was deleted` };
  // In this order, or an actor that is resuming from a pause would settle as paused before it crashed.
  endPauses(ledger, ref.name, cause);
  endSandboxes(ledger, ledger.inScope(ASSIGNMENTS, ref.name), cause);
  dropEndedRuns(ledger, ref.name);
  for (const kind of [TimerKind.LOSE, TimerKind.UNBENCH, TimerKind.EVACUATE])
    cancelTimer(ledger, ref.name, kind);
  ledger.remove(WORKERS, find(ledger, WORKERS, ref));
  return announceWorker(ledger, "worker deleted", worker);
}

export function withDefaults(spec: Worker): Worker {
  return {
    ...spec,
    workerNamespace: spec.workerNamespace || "default",
    workerPool: spec.workerPool || "default",
    nodeName: spec.nodeName || metadataOf(spec).name,
  };
}

function checkUpdate(before: Worker, spec: Worker): void {
  const violations = IMMUTABLE.filter((name) => String(before[name]) !== String(spec[name])).map(
    (name): Violation => ({
      field: `worker.${field[name].name}`,
      description: `cannot change from "${String(before[name])}"; only labels and epoch can`,
    }),
  );
  if (spec.epoch < before.epoch) {
    violations.push({ field: "worker.epoch", description: `cannot fall below ${before.epoch}` });
  }
  if (violations.length > 0) throw invalid(violations);
}
