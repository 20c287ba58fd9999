import type { Worker, WorkerStatus } from "../../../gen/ateapi/worker_pb.js";
import type { Cause } from "../../model/conditions.js";
import { copyWith } from "../../model/copy.js";
import { metadataOf, present } from "../../model/refs.js";
import { workerClass } from "../../model/sandbox-class.js";
import { recordEvent } from "../events/events.js";
import type { Ledger, LedgerEvent } from "../ledger.js";
import { save } from "../objects.js";
import { WORKERS } from "./tables.js";

export function saveStatus(ledger: Ledger, worker: Worker, changes: Partial<WorkerStatus>): Worker {
  return save(ledger, WORKERS, { ...worker, status: copyWith(present(worker.status), changes) });
}

export function announceWorker(
  ledger: Ledger,
  kind: LedgerEvent["kind"],
  worker: Worker,
  why?: Cause | string,
): Worker {
  const [{ name }, detail] = [metadataOf(worker), typeof why === "object" ? why.reason : why];
  ledger.announce({ kind, worker: name, sandboxClass: workerClass(worker), detail });
  recordEvent(ledger, kind, { atespace: "", worker: name }, why);
  return worker;
}
