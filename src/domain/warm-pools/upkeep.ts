import { equals } from "@bufbuild/protobuf";
import { ActorState } from "../../../gen/ateapi/actor_pb.js";
import { WorkerState } from "../../../gen/ateapi/worker_pb.js";
import type { Member } from "../../../gen/berth/store/v1/store_pb.js";
import { type WarmPool, WarmPoolStatusSchema } from "../../../gen/berth/v1/warm_pool_pb.js";
import { type Cause, conditionOf, falseBecause, trueBecause, withCondition } from "../../model/conditions.js";
import { type Key, metadataOf, pathOf, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { plan } from "../actors/placement.js";
import { besideEvacuees } from "../evacuation/plan.js";
import type { Ledger } from "../ledger.js";
import { save } from "../objects.js";
import { workerNamed } from "../workers/assignments.js";
import { MEMBERS, POOLS } from "./tables.js";
import { actorSpec, dismiss, FETCH_AHEAD_ACTORS, isReady, startActor } from "./warm-pools.js";

/** The first pause is a thirtieth of the grace period. By default they run from 1 s to about a minute. */
const BACKOFF_DOUBLINGS_MAX = 6;

/**
 * Brings a warm pool one step nearer its size, and its status up to date. Members that are being deleted
 * still count, so the pool never overshoots. Each step that writes brings on the next.
 */
export function tendPool(ledger: Ledger, key: Key): void {
  const pool = ledger.get(POOLS, key);
  if (!pool) return;
  const failed = membersOf(ledger, pool).find(
    ({ state }) => state === ActorState.CRASHED || state === ActorState.SUSPENDED,
  );
  dismiss(ledger, unwanted(ledger, pool).slice(0, FETCH_AHEAD_ACTORS));
  if (failed) backOff(ledger, pool, failed);
  const obstacle = fill(ledger, key);
  report(ledger, present(ledger.get(POOLS, key)), obstacle);
}

/** Those that do not run and will not, those on a worker that is leaving, and any beyond the size. */
function unwanted(ledger: Ledger, pool: WarmPool): Member[] {
  const staying = membersOf(ledger, pool).filter(({ state }) => state !== ActorState.DELETING);
  const usable = ({ state, worker }: Member): boolean =>
    (state === ActorState.RUNNING || state === ActorState.RESUMING) &&
    workerNamed(ledger, worker).status?.state !== WorkerState.DRAINING;
  const bestFirst = staying
    .filter(usable)
    .sort((a, b) => Number(isReady(ledger, b)) - Number(isReady(ledger, a)));
  return [...staying.filter((member) => !usable(member)), ...bestFirst.slice(pool.size)];
}

function backOff(ledger: Ledger, pool: WarmPool, failed: Member): void {
  const status = present(pool.status);
  // Members that were started together fail together, which is one failure.
  const again = ledger.clock.nowMs >= status.retryAtMs;
  const pauseMs =
    (ledger.settings.workerGraceMs / 30) * 2 ** Math.min(status.failures, BACKOFF_DOUBLINGS_MAX);
  const cause = {
    reason: "StartsFailing",
    message: `member ${present(failed.actor).name} failed with ${failed.detail}`,
  };
  save(ledger, POOLS, {
    ...pool,
    status: {
      ...status,
      failures: Math.max(1, status.failures + Number(again)),
      retryAtMs: again ? ledger.clock.nowMs + pauseMs : status.retryAtMs,
      conditions: withCondition(status.conditions, falseBecause("Filled", cause), ledger.time),
    },
  });
}

/** Starts members while there is room, one at a time after a failure. Returns what stopped it, if anything. */
function fill(ledger: Ledger, key: Key): Refusal | undefined {
  const pool = present(ledger.get(POOLS, key));
  const { failures, retryAtMs } = present(pool.status);
  const members = membersOf(ledger, pool);
  if (ledger.clock.nowMs < retryAtMs) return undefined;
  const allowed = failures > 0 ? 1 - countStarting(members) : FETCH_AHEAD_ACTORS;
  for (let left = Math.min(allowed, pool.size - members.length); left > 0; left--) {
    // Leave room for the actors that are being evacuated. Members stop faster than those are saved, so their
    // replacements would otherwise take that room first.
    const { target } = besideEvacuees(ledger, (draft) => plan(draft, actorSpec(pool), false));
    if (target instanceof Refusal) return target;
    startActor(ledger, present(ledger.get(POOLS, key)), "", metadataOf(target).name);
  }
  return undefined;
}

function report(ledger: Ledger, pool: WarmPool, obstacle: Refusal | undefined): void {
  const members = membersOf(ledger, pool);
  const ready = members.filter((member) => isReady(ledger, member)).length;
  const filled =
    ready >= pool.size
      ? trueBecause("Filled", { reason: "Filled", message: "" })
      : falseBecause("Filled", whyShort(ledger, pool, members, obstacle));
  const before = present(pool.status);
  const status = {
    ...before,
    ready,
    starting: countStarting(members),
    conditions: withCondition(before.conditions, filled, ledger.time),
  };
  if (!equals(WarmPoolStatusSchema, before, status)) save(ledger, POOLS, { ...pool, status });
}

function whyShort(
  ledger: Ledger,
  pool: WarmPool,
  members: readonly Member[],
  obstacle: Refusal | undefined,
): Cause {
  if (obstacle)
    return {
      reason: obstacle.reason === "FLEET_FULL" ? "FleetFull" : "NoMatchingWorker",
      message: obstacle.message,
    };
  const last = conditionOf(pool, "Filled");
  if (pool.status?.failures && last?.reason === "StartsFailing") return last;
  const late = members.find((member) => !isReady(ledger, member));
  if (!late) return { reason: "Refilling", message: "more members are about to start" };
  const name = present(late.actor).name;
  if (late.state === ActorState.RUNNING)
    return {
      reason: "WorkerUnavailable",
      message: `member ${name} is on worker ${late.worker}, which is out of service`,
    };
  return {
    reason: late.state === ActorState.RESUMING ? "Starting" : "Replacing",
    message: `member ${name} is at ${late.detail}`,
  };
}

function membersOf(ledger: Ledger, pool: WarmPool): Member[] {
  return ledger.inScope(MEMBERS, pathOf(metadataOf(pool)));
}

function countStarting(members: readonly Member[]): number {
  return members.filter(({ state }) => state === ActorState.RESUMING).length;
}
