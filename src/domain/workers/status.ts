import type { Worker, WorkerStatus } from "../../../gen/ateapi/worker_pb.js";
import { metadataOf, present } from "../../model/refs.js";
import { workerClass } from "../../model/sandbox-class.js";
import type { Ledger, LedgerEvent } from "../ledger.js";
import { save } from "../objects.js";
import { WORKERS } from "./tables.js";

export function saveStatus(ledger: Ledger, worker: Worker, changes: Partial<WorkerStatus>): Worker {
  return save(ledger, WORKERS, { ...worker, status: { ...present(worker.status), ...changes } });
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
