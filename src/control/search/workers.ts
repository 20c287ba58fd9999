import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ActorAssignment } from "../../../gen/ateapi/worker_pb.js";
import type {
  AmountsSchema,
  MapWorkersResponseSchema,
  PoolSummarySchema,
  TileSchema,
} from "../../../gen/berth/v1/survey_pb.js";
import { ASSIGNMENTS } from "../../domain/workers/tables.js";
import type { View } from "../../ledger/memory.js";
import { type Candidate, isInService } from "../../model/candidate.js";
import { percentOf, toUnits } from "../../model/quantity.js";
import { compareRefs, type Key, keyOf, present } from "../../model/refs.js";
import { UNKNOWN_CLASS } from "../../model/sandbox-class.js";
import { minus, type Size } from "../../model/size.js";
import { compareText } from "../../model/text.js";
import type { PoolCensus } from "../../scheduler/census.js";
import type { Range } from "../../store/driver.js";

/** About what a screen can show and a person can aim at. Each class may have one more, for its remainder. */
const TILES_MAX = 1000;

export function summarizePools(pools: readonly PoolCensus[]): MessageInitShape<typeof PoolSummarySchema>[] {
  return pools
    .map(({ sandboxClass, namespace, pool, standings, full, capacity, booked, free, stranded }) => ({
      sandboxClass: sandboxClass === UNKNOWN_CLASS ? "" : sandboxClass,
      workerNamespace: namespace,
      workerPool: pool,
      standings: [...standings]
        .sort(([a], [b]) => a - b)
        .map(([standing, workers]) => ({ standing, workers })),
      capacity: amountsOf(capacity),
      booked: amountsOf(booked),
      free: amountsOf(free),
      fullWorkers: full,
      room: amountsOf(minus(free, stranded)),
    }))
    .sort(
      (a, b) =>
        compareText(a.sandboxClass, b.sandboxClass) ||
        compareText(a.workerNamespace, b.workerNamespace) ||
        compareText(a.workerPool, b.workerPool),
    );
}

/** `workers` are in the order of their names. */
export function mapWorkers(workers: readonly Candidate[]): MessageInitShape<typeof MapWorkersResponseSchema> {
  const workersPerTile = Math.max(1, Math.ceil(workers.length / TILES_MAX));
  const byClass = new Map<string, Candidate[]>();
  for (const worker of workers) {
    const members = byClass.get(worker.sandboxClass ?? "") ?? [];
    if (members.push(worker) === 1) byClass.set(worker.sandboxClass ?? "", members);
  }
  const classes = [...byClass]
    .sort(([a], [b]) => compareText(a, b))
    .map(([sandboxClass, members]) => ({
      sandboxClass,
      tiles: Array.from({ length: Math.ceil(members.length / workersPerTile) }, (_, index) =>
        tileOf(members.slice(index * workersPerTile, (index + 1) * workersPerTile)),
      ),
    }));
  return { classes, workersPerTile };
}

/** One page of a worker's assignments. `last` is its last actor, if more follow. */
export function pageOfAssignments(
  view: View,
  worker: string,
  { after, rowsMax }: Range,
): { assignments: ActorAssignment[]; total: number; last: Key | undefined } {
  const all = view.inScope(ASSIGNMENTS, worker).map(({ booking }) => present(booking));
  const start = { atespace: after?.scope ?? "", name: after?.name ?? "" };
  const rest = all
    .filter(({ actor }) => compareRefs(present(actor), start) > 0)
    .sort((a, b) => compareRefs(present(a.actor), present(b.actor)));
  // An actor has a second assignment here while an earlier run is being released, and a token names only the actor.
  const end = rest[rowsMax - 1]?.actor;
  const assignments = end ? rest.filter(({ actor }) => compareRefs(present(actor), end) <= 0) : rest;
  return {
    assignments,
    total: all.length,
    last: end && assignments.length < rest.length ? keyOf(end) : undefined,
  };
}

function tileOf(workers: readonly Candidate[]): MessageInitShape<typeof TileSchema> {
  const load = workers.reduce((sum, worker) => sum + worker.load, 0) / workers.length;
  return {
    firstWorker: present(workers[0]).name,
    workers: workers.length,
    fullnessPercent: percentOf(load, 1),
    outOfService: workers.filter(({ standing }) => !isInService(standing)).length,
  };
}

function amountsOf({ slots, cpu, memory }: Size): MessageInitShape<typeof AmountsSchema> {
  return { slots, cpuCores: toUnits(cpu), memoryBytes: toUnits(memory) };
}
