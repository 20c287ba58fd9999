import type { Worker, WorkerStatus } from "../../../gen/ateapi/worker_pb.js";
import type { TimerKind } from "../../../gen/berth/store/v1/store_pb.js";
import { metadataOf, present } from "../../model/refs.js";
import { workerClass } from "../../model/sandbox-class.js";
import type { Ledger, LedgerEvent } from "../ledger.js";
import { save } from "../objects.js";
import { timerKey, TIMERS, WORKERS } from "./tables.js";

export function saveStatus(ledger: Ledger, worker: Worker, changes: Partial<WorkerStatus>): Worker {
  return save(ledger, WORKERS, { ...worker, status: { ...present(worker.status), ...changes } });
}

export function setTimer(ledger: Ledger, worker: string, kind: TimerKind, dueMs: number): void {
  ledger.put(TIMERS, { $typeName: "berth.store.v1.Timer", worker, kind, dueMs });
}

export function cancelTimer(ledger: Ledger, worker: string, kind: TimerKind): void {
  const timer = ledger.get(TIMERS, timerKey(worker, kind));
  if (timer) ledger.remove(TIMERS, timer);
}

export function announceWorker(
  ledger: Ledger,
  kind: LedgerEvent["kind"],
  worker: Worker,
  detail?: string,
): Worker {
  ledger.announce({ kind, worker: metadataOf(worker).name, sandboxClass: workerClass(worker), detail });
  return worker;
}
