import type { PoolSummary, WorkerStanding } from "../../../gen/berth/v1/survey_pb.js";
import { sum } from "../format.js";
import type { Sums } from "../parts/meters.js";

/** Counts the workers whose standing passes a test, or all. */
export function countWorkers(
  pools: readonly PoolSummary[],
  only?: (standing: WorkerStanding) => boolean,
): number {
  const counts = pools.flatMap(({ standings }) => standings);
  return sum(counts, ({ standing, workers }) => (!only || only(standing) ? workers : 0));
}

export function total(pools: readonly PoolSummary[], kind: "capacity" | "booked" | "free"): Sums {
  const of = (resource: keyof Sums): number => sum(pools, (pool) => pool[kind]?.[resource] ?? 0);
  return { slots: of("slots"), cpuCores: of("cpuCores"), memoryBytes: of("memoryBytes") };
}
