import { UNKNOWN_CLASS } from "../domain/sandbox-class.js";
import { minus, NOTHING, plus, type Size } from "../domain/size.js";
import type { Candidate } from "./candidate.js";

type Occupancy = "unschedulable" | "idle" | "partial" | "at_capacity";

/** The sums over the workers of one pool and class. */
export interface PoolCensus {
  readonly namespace: string;
  readonly pool: string;
  readonly sandboxClass: string;
  readonly workers: Record<Occupancy, number>;
  readonly restricted: Record<"cordon" | "taint", number>;
  capacity: Size;
  booked: Size;
  /** The room that a placement could take now. */
  free: Size;
}

/** Running sums over the fleet, so that a scrape visits no worker. */
export class Census {
  readonly #pools = new Map<string, PoolCensus>();

  pools(): PoolCensus[] {
    return structuredClone([...this.#pools.values()]);
  }

  count(candidate: Candidate, change: 1 | -1): void {
    const { workerNamespace: namespace, workerPool: pool } = candidate.worker;
    const sandboxClass = candidate.sandboxClass ?? UNKNOWN_CLASS;
    const key = `${namespace} ${pool} ${sandboxClass}`;
    let sums = this.#pools.get(key);
    if (!sums) {
      const workers = { unschedulable: 0, idle: 0, partial: 0, at_capacity: 0 };
      sums = {
        namespace,
        pool,
        sandboxClass,
        workers,
        restricted: { cordon: 0, taint: 0 },
        capacity: NOTHING,
        booked: NOTHING,
        free: NOTHING,
      };
      this.#pools.set(key, sums);
    }
    const occupancy = occupancyOf(candidate);
    const combine = change > 0 ? plus : minus;
    sums.workers[occupancy] += change;
    if (candidate.worker.status?.cordoned) sums.restricted.cordon += change;
    if (candidate.worker.taints.length > 0) sums.restricted.taint += change;
    sums.capacity = combine(sums.capacity, candidate.capacity);
    sums.booked = combine(sums.booked, candidate.booked);
    if (occupancy === "idle" || occupancy === "partial")
      sums.free = combine(sums.free, usable(candidate.free));
    if (sums.workers[occupancy] === 0 && Object.values(sums.workers).every((workers) => workers === 0))
      this.#pools.delete(key);
  }
}

function occupancyOf({ sandboxClass, available, capacity, booked }: Candidate): Occupancy {
  if (sandboxClass === undefined || !available || capacity.slots === 0) return "unschedulable";
  if (booked.slots === 0) return "idle";
  return booked.slots < capacity.slots ? "partial" : "at_capacity";
}

/** One worker's excess over its capacity takes no room from another. */
function usable({ slots, cpu, memory }: Size): Size {
  return { slots, cpu: cpu > 0n ? cpu : 0n, memory: memory > 0n ? memory : 0n };
}
