import type { Taint, Worker } from "../../../gen/ateapi/worker_pb.js";
import { TAINTS_MAX } from "../../model/limits.js";
import type { Ref } from "../../model/refs.js";
import { invalid } from "../../model/refusal.js";
import { describeTaint } from "../../model/taints.js";
import type { Ledger } from "../ledger.js";
import { find, save } from "../objects.js";
import { announceWorker, saveStatus } from "./status.js";
import { WORKERS } from "./tables.js";

// The operator's own ways to keep actors off a worker. Neither moves an actor that is there.

export function setCordon(ledger: Ledger, ref: Ref, cordoned: boolean): Worker {
  const worker = find(ledger, WORKERS, ref);
  if (worker.status?.cordoned === cordoned) return worker;
  return announceWorker(
    ledger,
    "worker updated",
    saveStatus(ledger, worker, { cordoned }),
    cordoned ? "cordoned" : "uncordoned",
  );
}

export function taintWorker(
  ledger: Ledger,
  ref: Ref,
  add: readonly Taint[],
  remove: readonly string[],
): Worker {
  const worker = find(ledger, WORKERS, ref);
  const byKey = new Map(
    [...worker.taints.filter(({ key }) => !remove.includes(key)), ...add].map((taint) => [taint.key, taint]),
  );
  const taints = [...byKey.values()];
  if (taints.length > TAINTS_MAX)
    throw invalid([{ field: "add", description: `would give the worker more than ${TAINTS_MAX} taints` }]);
  const described = taints.map(describeTaint).join(",");
  if (described === worker.taints.map(describeTaint).join(",")) return worker;
  return announceWorker(
    ledger,
    "worker updated",
    save(ledger, WORKERS, { ...worker, taints }),
    `taints: ${described || "none"}`,
  );
}
