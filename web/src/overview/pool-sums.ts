import { type PoolSummary, WorkerStanding } from "../../../gen/berth/v1/survey_pb.js";
import { sum } from "../format.js";
import type { Sums } from "../parts/meters.js";

export const IN_SERVICE = [WorkerStanding.IDLE, WorkerStanding.PARTIAL, WorkerStanding.FULL];

/** Counts the workers of these standings, or of all. */
export function countWorkers(pools: readonly PoolSummary[], only?: readonly WorkerStanding[]): number {
  const counts = pools.flatMap(({ standings }) => standings);
  return sum(counts, ({ standing, workers }) => (!only || only.includes(standing) ? workers : 0));
}

export function total(pools: readonly PoolSummary[], kind: "capacity" | "booked" | "free"): Sums {
  const of = (resource: keyof Sums): number => sum(pools, (pool) => pool[kind]?.[resource] ?? 0);
  return { slots: of("slots"), cpuCores: of("cpuCores"), memoryBytes: of("memoryBytes") };
}
