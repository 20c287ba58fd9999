import { WorkerStanding } from "../../gen/berth/v1/survey_pb.js";
import { conditionOf } from "../model/conditions.js";
import { UNKNOWN_CLASS } from "../model/sandbox-class.js";
import { larger, minus, NOTHING, plus, type Size } from "../model/size.js";
import { type Candidate, hasFreeSlot, isFull } from "../model/candidate.js";

type Occupancy = "unschedulable" | "idle" | "partial" | "at_capacity";

const OCCUPANCIES: Partial<Record<WorkerStanding, Occupancy>> = {
  [WorkerStanding.IDLE]: "idle",
  [WorkerStanding.PARTIAL]: "partial",
  [WorkerStanding.FULL]: "at_capacity",
};

interface Sums {
  readonly namespace: string;
  readonly pool: string;
  readonly sandboxClass: string;
  /** Without the standings that no worker has. */
  readonly standings: Map<WorkerStanding, number>;
  readonly restricted: Record<"cordon" | "taint", number>;
  drifted: number;
  full: number;
  capacity: Size;
  booked: Size;
  /** What is not booked on the workers that have a free slot. */
  free: Size;
  /** The part of `free` that is on workers which are full all the same, having run out of a resource. */
  stranded: Size;
}

/** The sums over the workers of one pool and class. */
export interface PoolCensus extends Readonly<Sums> {
  /** The standings, as coarse as Substrate's metric has them. */
  readonly workers: Record<Occupancy, number>;
}

/** Running sums over the fleet, so that neither a scrape nor a summary visits a worker. */
export class Census {
  readonly #pools = new Map<string, Sums>();

  pools(): PoolCensus[] {
    return Array.from(this.#pools.values(), (sums) => {
      const workers = { unschedulable: 0, idle: 0, partial: 0, at_capacity: 0 };
      for (const [standing, count] of sums.standings)
        workers[OCCUPANCIES[standing] ?? "unschedulable"] += count;
      return { ...sums, standings: new Map(sums.standings), restricted: { ...sums.restricted }, workers };
    });
  }

  count(candidate: Candidate, change: 1 | -1): void {
    const { worker, standing, sandboxClass = UNKNOWN_CLASS } = candidate;
    const key = `${worker.workerNamespace} ${worker.workerPool} ${sandboxClass}`;
    let sums = this.#pools.get(key);
    if (!sums)
      this.#pools.set(key, (sums = emptySums(worker.workerNamespace, worker.workerPool, sandboxClass)));
    const workers = (sums.standings.get(standing) ?? 0) + change;
    if (workers > 0) sums.standings.set(standing, workers);
    else sums.standings.delete(standing);
    if (worker.status?.cordoned) sums.restricted.cordon += change;
    if (worker.taints.length > 0) sums.restricted.taint += change;
    if (conditionOf(worker, "Drifted")) sums.drifted += change;
    const combine = change > 0 ? plus : minus;
    sums.capacity = combine(sums.capacity, candidate.capacity);
    sums.booked = combine(sums.booked, candidate.booked);
    const full = isFull(candidate);
    if (full) sums.full += change;
    if (hasFreeSlot(standing)) {
      // One worker's excess over its capacity takes no room from another.
      const free = larger(candidate.free, NOTHING);
      sums.free = combine(sums.free, free);
      if (full) sums.stranded = combine(sums.stranded, free);
    }
    if (sums.standings.size === 0) this.#pools.delete(key);
  }
}

function emptySums(namespace: string, pool: string, sandboxClass: string): Sums {
  return {
    namespace,
    pool,
    sandboxClass,
    standings: new Map(),
    restricted: { cordon: 0, taint: 0 },
    drifted: 0,
    full: 0,
    capacity: NOTHING,
    booked: NOTHING,
    free: NOTHING,
    stranded: NOTHING,
  };
}
