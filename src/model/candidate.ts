import { type Worker, WorkerState } from "../../gen/ateapi/worker_pb.js";
import { WorkerStanding } from "../../gen/berth/v1/survey_pb.js";
import { conditionOf } from "./conditions.js";
import { workerClass } from "./sandbox-class.js";
import { amountIn, minus, resourcesIn, type Size, workerSize } from "./size.js";
import { isConnected } from "./worker.js";

/** A worker with what placement asks of it worked out once, rather than once for each shape. */
export interface Candidate {
  readonly worker: Worker;
  readonly name: string;
  readonly sandboxClass: string | undefined;
  readonly standing: WorkerStanding;
  /** Whether it has registered, and passes the rule AVAILABLE. */
  readonly available: boolean;
  readonly capacity: Size;
  readonly booked: Size;
  readonly free: Size;
  /** The largest booked fraction of slots or of any resource, from 0 to 1. */
  readonly load: number;
}

/** Where agents are required, a worker that has none counts as disconnected, so that its room is not shown as free. */
export function candidateOf(worker: Worker, agentsRequired = false): Candidate {
  const capacity = workerSize(worker.status?.capacity);
  const booked = workerSize(worker.status?.allocated);
  const absence = absenceOf(worker);
  return {
    worker,
    name: worker.metadata?.name ?? "",
    sandboxClass: workerClass(worker),
    standing:
      absence ??
      (agentsRequired && !worker.status?.agent ? WorkerStanding.DISCONNECTED : undefined) ??
      (conditionOf(worker, "LowOnDisk") ? WorkerStanding.BENCHED : occupancyOf(booked.slots, capacity.slots)),
    available: absence === undefined,
    capacity,
    booked,
    free: minus(capacity, booked),
    load: resourcesIn(booked).reduce(
      (most, name) => Math.max(most, fraction(amountIn(booked, name), amountIn(capacity, name))),
      fraction(booked.slots, capacity.slots),
    ),
  };
}

/** Whether workers of this standing take actors as far as they have room. */
export function isInService(standing: WorkerStanding): boolean {
  return standing === WorkerStanding.FULL || hasFreeSlot(standing);
}

/** Whether a worker in service has run out of slots or of a resource. The standing FULL counts slots alone. */
export function isFull({ standing, load }: Candidate): boolean {
  return isInService(standing) && load === 1;
}

export function hasFreeSlot(standing: WorkerStanding): boolean {
  return standing === WorkerStanding.IDLE || standing === WorkerStanding.PARTIAL;
}

/** Why a worker takes no actors whatever room it has. */
function absenceOf(worker: Worker): WorkerStanding | undefined {
  const { status } = worker;
  if (!status?.defaultRuntime) return WorkerStanding.UNREGISTERED;
  if (status.state === WorkerState.DRAINING) return WorkerStanding.DRAINING;
  if (status.state !== WorkerState.ACTIVE) return WorkerStanding.UNAVAILABLE;
  if (status.cordoned) return WorkerStanding.CORDONED;
  if (!status.agent) return undefined;
  if (!isConnected(worker)) return WorkerStanding.DISCONNECTED;
  return conditionOf(worker, "Benched") && WorkerStanding.BENCHED;
}

function occupancyOf(booked: number, slots: number): WorkerStanding {
  if (slots === 0) return WorkerStanding.NO_SLOTS;
  if (booked === 0) return WorkerStanding.IDLE;
  return booked < slots ? WorkerStanding.PARTIAL : WorkerStanding.FULL;
}

function fraction(part: number | bigint, whole: number | bigint): number {
  return part > 0 ? Math.min(1, Number(part) / Number(whole)) : 0;
}
