import { type Amounts, type PoolSummary, WorkerStanding } from "../../../gen/berth/v1/survey_pb.js";
import { sum } from "../format.js";
import type { Standing } from "../words.js";

/** Counts the workers whose standing passes a test, or all. */
export function countWorkers(
  pools: readonly PoolSummary[],
  only?: (standing: WorkerStanding) => boolean,
): number {
  const counts = pools.flatMap(({ standings }) => standings);
  return sum(counts, ({ standing, workers }) => (!only || only(standing) ? workers : 0));
}

export function countStanding(pools: readonly PoolSummary[], wanted: Standing): number {
  const full = sum(pools, ({ fullWorkers }) => fullWorkers);
  if (wanted === "no-room") return full;
  if (wanted === "some-room")
    return countStanding(pools, WorkerStanding.PARTIAL) + countStanding(pools, WorkerStanding.FULL) - full;
  return countWorkers(pools, (standing) => standing === wanted);
}

export function total(
  pools: readonly PoolSummary[],
  kind: "capacity" | "booked" | "room",
  resource: Exclude<keyof Amounts, `$${string}`> = "slots",
): number {
  return sum(pools, (pool) => pool[kind]?.[resource] ?? 0);
}
