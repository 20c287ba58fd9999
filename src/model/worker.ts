import type { Worker } from "../../gen/ateapi/worker_pb.js";

export function isConnected(worker: Worker): boolean {
  return Boolean(worker.status?.agent?.session);
}
