import { create, equals } from "@bufbuild/protobuf";
import { type Worker, type WorkerStatus, WorkerStatusSchema } from "../../gen/ateapi/worker_pb.js";

export function isConnected(worker: Worker): boolean {
  return Boolean(worker.status?.agent?.session);
}

/** Whether the two have the same capacity and runtimes, which are what RegisterWorker sets. */
export function sameRegistration(a: Worker, b: Worker): boolean {
  return equals(WorkerStatusSchema, registrationOf(a), registrationOf(b));
}

function registrationOf({ status }: Worker): WorkerStatus {
  const { capacity, defaultRuntime, restorableRuntimes } = status ?? {};
  return create(WorkerStatusSchema, { capacity, defaultRuntime, restorableRuntimes });
}
