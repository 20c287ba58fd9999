import { type Worker, WorkerState } from "../../gen/ateapi/worker_pb.js";
import { conditionOf } from "../domain/conditions.js";
import { workerClass } from "../domain/sandbox-class.js";
import { minus, type Size, workerSize } from "../domain/size.js";
import { isConnected } from "../domain/worker-status.js";

/** A worker with what placement asks of it worked out once, rather than once for each shape. */
export interface Candidate {
  readonly worker: Worker;
  readonly sandboxClass: string | undefined;
  /** Whether it passes the rule AVAILABLE. */
  readonly available: boolean;
  readonly capacity: Size;
  readonly booked: Size;
  readonly free: Size;
  /** The largest booked fraction of slots, cpu and memory, from 0 to 1. */
  readonly load: number;
}

export function candidateOf(worker: Worker): Candidate {
  const capacity = workerSize(worker.status?.capacity);
  const booked = workerSize(worker.status?.allocated);
  return {
    worker,
    sandboxClass: workerClass(worker),
    available: isAvailable(worker),
    capacity,
    booked,
    free: minus(capacity, booked),
    load: Math.max(
      fraction(booked.slots, capacity.slots),
      fraction(booked.cpu, capacity.cpu),
      fraction(booked.memory, capacity.memory),
    ),
  };
}

function isAvailable(worker: Worker): boolean {
  if (worker.status?.state !== WorkerState.ACTIVE || worker.status.cordoned) return false;
  return !worker.status.agent || (isConnected(worker) && !conditionOf(worker, "Benched"));
}

function fraction(part: number | bigint, whole: number | bigint): number {
  return part > 0 ? Math.min(1, Number(part) / Number(whole)) : 0;
}
