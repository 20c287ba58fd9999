import type { MessageInitShape } from "@bufbuild/protobuf";
import type {
  AmountsSchema,
  MapWorkersResponseSchema,
  PoolSummarySchema,
  TileSchema,
} from "../../../gen/berth/v1/survey_pb.js";
import { type Candidate, isInService } from "../../model/candidate.js";
import { percentOf, toUnits } from "../../model/quantity.js";
import { present } from "../../model/refs.js";
import { UNKNOWN_CLASS } from "../../model/sandbox-class.js";
import type { Size } from "../../model/size.js";
import { compareText } from "../../model/text.js";
import type { PoolCensus } from "../../scheduler/census.js";

/** About what a screen can show and a person can aim at. Each class may have one more, for its remainder. */
const TILES_MAX = 1000;

export function summarizePools(pools: readonly PoolCensus[]): MessageInitShape<typeof PoolSummarySchema>[] {
  return pools
    .map(({ sandboxClass, namespace, pool, standings, capacity, booked, free }) => ({
      sandboxClass: sandboxClass === UNKNOWN_CLASS ? "" : sandboxClass,
      workerNamespace: namespace,
      workerPool: pool,
      standings: [...standings]
        .sort(([a], [b]) => a - b)
        .map(([standing, workers]) => ({ standing, workers })),
      capacity: amountsOf(capacity),
      booked: amountsOf(booked),
      free: amountsOf(free),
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
