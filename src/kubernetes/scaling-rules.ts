// What a pool's autoscaler should do next. Nothing here does I/O.
import type { V1Deployment, V1Pod } from "@kubernetes/client-node";
import { type Worker, WorkerState } from "../../gen/ateapi/worker_pb.js";
import { type Amounts, WorkerStanding } from "../../gen/berth/v1/survey_pb.js";
import { candidateOf, hasFreeSlot } from "../model/candidate.js";
import { conditionOf } from "../model/conditions.js";
import { WORKERS_RETIRED_AT_ONCE_MAX } from "../model/limits.js";
import { toUnits } from "../model/quantity.js";
import { NOTHING, plus, type Size } from "../model/size.js";
import { isReady } from "./pod-rules.js";

/** Of the pods that are Ready, a ReplicaSet that shrinks deletes the cheapest first. */
export const DELETION_COST = "controller.kubernetes.io/pod-deletion-cost";
export const LOWEST_COST = String(-(2 ** 31));
/** The demand may be for workers of another kind, so one step adds this many pods or doubles the pool, at most. */
const SMALL_STEP_MAX = 4;

export interface PoolPod {
  readonly pod: V1Pod;
  readonly worker: Worker | undefined;
}

export interface Pool {
  readonly deployment: V1Deployment;
  /** Without those that are terminating or have ended. */
  readonly pods: readonly PoolPod[];
  /** Of the pool's class. */
  readonly unmet: readonly Amounts[];
}

export interface Bounds {
  readonly min: number;
  readonly max: number;
}

export type Move =
  | { readonly call: "mark"; readonly pods: readonly V1Pod[] }
  | { readonly call: "scale"; readonly replicas: number; readonly why: string }
  | { readonly call: "retire"; readonly count: number }
  | { readonly call: "wait"; readonly why: string };

/**
 * Lowering `replicas` lets Kubernetes choose the pods that go, so a pool shrinks in three rounds:
 *
 * 1. Berth retires idle workers, after which no actor can reach them.
 * 2. Their pods get the lowest deletion cost. Kubernetes' controllers have until the next round to see that.
 * 3. `replicas` falls to the number of the other pods that are Ready.
 */
export function nextMove(pool: Pool, { min, max }: Bounds, longUnused: readonly PoolPod[]): Move | undefined {
  const replicas = pool.deployment.spec?.replicas ?? 0;
  const retired = pool.pods.filter(isRetired);
  const unmarked = retired.filter(({ pod }) => pod.metadata?.annotations?.[DELETION_COST] !== LOWEST_COST);
  if (unmarked.length > 0) return { call: "mark", pods: unmarked.map(({ pod }) => pod) };

  const staying = pool.pods.filter((each) => !isRetired(each) && isReady(each.pod)).length;
  const obstacle = obstacleToShrinking(pool);
  if (retired.length > 0 && !obstacle)
    return { call: "scale", replicas: staying, why: `${retired.length} retired` };
  if (replicas < min) return { call: "scale", replicas: min, why: "the minimum" };
  const grown = Math.min(max, replicas + podsLacking(pool, replicas));
  if (grown > replicas) return { call: "scale", replicas: grown, why: "unmet demand" };

  const hasDemand = pool.unmet.length > 0;
  const pending = longUnused.filter(({ pod }) => isPending(pod)).length;
  // While there is unmet demand, one idle worker stays. It shows that this pool cannot meet that demand, and without
  // it the pool would grow again.
  const count = Math.min(
    longUnused.length - pending - Number(hasDemand),
    staying - min,
    WORKERS_RETIRED_AT_ONCE_MAX,
  );
  const dropsPending = pending > 0 && !hasDemand && replicas > Math.max(min, staying);
  if (count <= 0 && !dropsPending && retired.length === 0) return undefined;
  if (obstacle) return { call: "wait", why: obstacle };
  return dropsPending
    ? { call: "scale", replicas: Math.max(min, staying), why: "the pods that never started are not needed" }
    : { call: "retire", count };
}

export function isUnused(each: PoolPod): boolean {
  return isPending(each.pod) || standingOf(each) === WorkerStanding.IDLE;
}

/** Why Kubernetes might delete a pod that holds something, in place of a retired one. */
function obstacleToShrinking({ deployment: { metadata, spec, status }, pods }: Pool): string | undefined {
  const settled =
    status?.observedGeneration === metadata?.generation &&
    (status?.updatedReplicas ?? 0) === (status?.replicas ?? 0) &&
    pods.length <= (spec?.replicas ?? 0);
  if (!settled) return "the Deployment is changing";
  const unready = pods.find((each) => !isReady(each.pod) && !isPending(each.pod) && !isRetired(each));
  return (
    unready && `pod ${unready.pod.metadata?.name ?? ""} is not Ready, so Kubernetes would delete it first`
  );
}

function podsLacking({ pods, unmet }: Pool, replicas: number): number {
  // Demand that an idle worker does not meet is for another kind of worker, or has yet to ask again.
  if (unmet.length === 0 || pods.some((each) => standingOf(each) === WorkerStanding.IDLE)) return 0;
  const registered = pods
    .flatMap(({ worker }) => (worker ? candidateOf(worker) : []))
    .filter(({ standing }) => standing !== WorkerStanding.UNREGISTERED);
  const free = registered.reduce(
    (sum, each) => (hasFreeSlot(each.standing) ? plus(sum, each.free) : sum),
    NOTHING,
  );
  // An empty pool adds one pod, and learns from it how much a worker holds.
  const [room, perWorker] = [amountsOf(free), amountsOf(registered[0]?.capacity ?? NOTHING)];
  const needs = (["slots", "cpuCores", "memoryBytes"] as const).map((name) =>
    perWorker[name] > 0
      ? Math.ceil(unmet.reduce((sum, each) => sum + each[name], -room[name]) / perWorker[name])
      : 0,
  );
  const starting = Math.max(0, replicas - registered.length);
  return Math.min(Math.max(1, ...needs), Math.max(SMALL_STEP_MAX, registered.length)) - starting;
}

function amountsOf({ slots, cpu, memory }: Size): Omit<Amounts, "$typeName"> {
  return { slots, cpuCores: toUnits(cpu), memoryBytes: toUnits(memory) };
}

function standingOf({ worker }: PoolPod): WorkerStanding | undefined {
  return worker && candidateOf(worker).standing;
}

/** A worker that was only drained may still hold a paused actor. */
function isRetired({ worker }: PoolPod): boolean {
  return worker?.status?.state === WorkerState.DRAINING && conditionOf(worker, "Retired") !== undefined;
}

function isPending({ status }: V1Pod): boolean {
  return status?.phase === "Pending";
}
