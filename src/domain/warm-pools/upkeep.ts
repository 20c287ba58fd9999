import { equals } from "@bufbuild/protobuf";
import { ActorState } from "../../../gen/ateapi/actor_pb.js";
import { type Worker, WorkerState } from "../../../gen/ateapi/worker_pb.js";
import type { Member } from "../../../gen/berth/store/v1/store_pb.js";
import { type WarmPool, WarmPoolStatusSchema } from "../../../gen/berth/v1/warm_pool_pb.js";
import { type Cause, conditionOf, falseBecause, trueBecause, withCondition } from "../../model/conditions.js";
import { type Key, metadataOf, pathOf, present } from "../../model/refs.js";
import { type Reason, Refusal } from "../../model/refusal.js";
import { NOTHING } from "../../model/size.js";
import { planWithinQuota } from "../actors/placement.js";
import { resourcesOf } from "../actors/status.js";
import { besideEvacuees, suspendingMoves } from "../evacuation/plan.js";
import type { Ledger } from "../ledger.js";
import { save } from "../objects.js";
import { isOwedToQueue } from "../queue/tables.js";
import { tooManyActors } from "../quotas/limits.js";
import { SLICE_MAX } from "../slices.js";
import { countUse } from "../templates/usage.js";
import { book, takeRoom, workerNamed } from "../workers/assignments.js";
import { FLEET } from "../workers/tables.js";
import { isOutdated, templateOfMember } from "./membership.js";
import { dismiss, sparesGivingWay } from "./spares.js";
import { MEMBERS, POOLS } from "./tables.js";
import { actorSpec, isReady, needNames, startActor } from "./warm-pools.js";

/** The first pause is a thirtieth of the grace period. By default they run from 1 s to about a minute. */
const BACKOFF_DOUBLINGS_MAX = 6;

/** After a change of template, this share of a pool is replaced at a time, or two members if that is more. */
const REPLACED_SHARE = 0.1;
const REPLACED_MEMBERS_MIN = 2;

const SHORTAGES: Partial<Record<Reason, string>> = {
  FLEET_FULL: "FleetFull",
  QUOTA_EXCEEDED: "QuotaExceeded",
};

/**
 * Brings a warm pool one step nearer its size, and its status up to date. Members that are being deleted
 * still count, so the pool never overshoots. Each step that writes brings on the next.
 */
export function tendPool(ledger: Ledger, key: Key): void {
  const pool = ledger.get(POOLS, key);
  if (!pool) return;
  const failed = membersOf(ledger, pool).find(
    (member) =>
      (member.state === ActorState.CRASHED || member.state === ActorState.SUSPENDED) &&
      !isOutdated(pool, member),
  );
  dismiss(ledger, unwanted(ledger, pool).slice(0, SLICE_MAX));
  if (failed) backOff(ledger, pool, failed);
  const obstacle = fill(ledger, key);
  dismiss(ledger, nextToReplace(ledger, present(ledger.get(POOLS, key)), obstacle));
  report(ledger, present(ledger.get(POOLS, key)), obstacle);
}

/** Those that do not run and will not, those on a worker that is leaving, and any beyond the size. */
function unwanted(ledger: Ledger, pool: WarmPool): Member[] {
  const [unusable, ready, unready, outdated]: [Member[], Member[], Member[], Member[]] = [[], [], [], []];
  for (const member of membersOf(ledger, pool)) {
    const { state, worker } = member;
    if (isReady(ledger, pool, member)) ready.push(member);
    else if (state === ActorState.DELETING) continue;
    else if (isOutdated(pool, member)) (state === ActorState.RUNNING ? outdated : unusable).push(member);
    else if (
      (state === ActorState.RUNNING || state === ActorState.RESUMING) &&
      workerNamed(ledger, worker).status?.state !== WorkerState.DRAINING
    )
      unready.push(member);
    else unusable.push(member);
  }
  return unusable.concat(ready.concat(unready, outdated).slice(pool.size));
}

/** The outdated members whose turn it is. While the new template does not start, the rest are kept for a way back. */
function nextToReplace(ledger: Ledger, pool: WarmPool, obstacle: Refusal | undefined): Member[] {
  const { failures, firstTemplate, retryAtMs } = present(pool.status);
  if (!firstTemplate || ledger.clock.nowMs < retryAtMs) return [];
  // Stopping a member helps only if room or quota is what the new ones lack.
  if (obstacle && !SHORTAGES[obstacle.reason]) return [];
  const members = membersOf(ledger, pool);
  const hasPlaceToTry = members.length < pool.size && !obstacle;
  const share = Math.min(SLICE_MAX, Math.max(REPLACED_MEMBERS_MIN, Math.ceil(pool.size * REPLACED_SHARE)));
  const atOnce = failures === 0 ? share : hasPlaceToTry ? 0 : 1;
  const running = members.filter(({ state }) => state === ActorState.RUNNING);
  const underWay = members.length - running.length;
  return running.filter((member) => isOutdated(pool, member)).slice(0, Math.max(0, atOnce - underWay));
}

function backOff(ledger: Ledger, pool: WarmPool, failed: Member): void {
  const status = present(pool.status);
  // Members that were started together fail together, which is one failure.
  const again = ledger.clock.nowMs >= status.retryAtMs;
  // A workload that starts and soon exits must back off too, so a start that works is not enough to begin afresh.
  const stayedUp =
    status.failures === 0 && ledger.clock.nowMs >= status.retryAtMs + ledger.settings.workerGraceMs / 3;
  const pauses = stayedUp ? 0 : status.pauses;
  const pauseMs = (ledger.settings.workerGraceMs / 30) * 2 ** Math.min(pauses, BACKOFF_DOUBLINGS_MAX);
  const cause = {
    reason: "StartsFailing",
    message: `member ${present(failed.actor).name} failed with ${failed.detail}`,
  };
  save(ledger, POOLS, {
    ...pool,
    status: {
      ...status,
      failures: Math.max(1, status.failures + Number(again)),
      pauses: pauses + Number(again),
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
  const allowed = failures > 0 ? 1 - countStarting(members) : SLICE_MAX;
  const wanted = Math.min(allowed, pool.size - members.length);
  if (wanted <= 0) return undefined;
  // A resume may need several spares to stop. No new member may take the quota or the room that the first one leaves.
  const givingWay = sparesGivingWay(ledger);
  if (givingWay.some(({ actor }) => present(actor).atespace === key.scope)) return undefined;
  const start = (worker: Worker): unknown =>
    startActor(ledger, present(ledger.get(POOLS, key)), { worker: metadataOf(worker).name });
  const roomIsPromised = givingWay.length > 0 || suspendingMoves(ledger).length > 0;
  if (!roomIsPromised) return forEachPlace(ledger, pool, wanted, start);

  // Choose the workers in a rehearsal, in which the promised room is taken. Members stop faster than an evacuation
  // saves its actors, so their replacements would otherwise take those actors' room first.
  const spec = actorSpec(pool);
  const targets: Worker[] = [];
  const obstacle = besideEvacuees(ledger, (draft) => {
    for (const { worker } of givingWay) takeFreeSlots(draft, worker);
    return forEachPlace(draft, pool, wanted, (worker) => {
      countUse(draft, spec, 1);
      book(draft, spec, worker, resourcesOf(draft, spec));
      targets.push(worker);
    });
  });
  targets.forEach(start);
  return obstacle;
}

function takeFreeSlots(draft: Ledger, worker: string): void {
  const slots = draft.index(FLEET).candidate(worker)?.free.slots ?? 0;
  if (slots > 0) takeRoom(draft, worker, { ...NOTHING, slots });
}

/** Chooses a worker for each new member, which `take` must book there. It stops at a refusal, or at room that is owed to the queue. */
function forEachPlace(
  ledger: Ledger,
  pool: WarmPool,
  wanted: number,
  take: (worker: Worker) => void,
): Refusal | undefined {
  const spec = actorSpec(pool);
  for (let found = 0; found < wanted; found++) {
    const target =
      tooManyActors(ledger, metadataOf(pool).atespace) ?? planWithinQuota(ledger, spec, false).target;
    if (target instanceof Refusal) return target;
    if (isOwedToQueue(ledger, metadataOf(target).name)) break;
    // If the names must be fetched, this whole step runs again. So ask early, but only once there is room.
    if (found === 0) needNames(ledger, pool, wanted);
    take(target);
  }
  return undefined;
}

function report(ledger: Ledger, pool: WarmPool, obstacle: Refusal | undefined): void {
  const members = membersOf(ledger, pool);
  const ready = members.filter((member) => isReady(ledger, pool, member)).length;
  const filled =
    ready >= pool.size
      ? trueBecause("Filled", { reason: "Filled", message: "" })
      : falseBecause("Filled", whyShort(ledger, pool, members, obstacle));
  const before = present(pool.status);
  const status = {
    ...before,
    ready,
    starting: countStarting(members),
    outdated: members.filter((member) => isOutdated(pool, member)).length,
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
      reason: SHORTAGES[obstacle.reason] ?? "NoMatchingWorker",
      message: obstacle.message,
    };
  const last = conditionOf(pool, "Filled");
  if (pool.status?.failures && last?.reason === "StartsFailing") return last;
  const late = members.find((member) => !isReady(ledger, pool, member));
  if (!late) return { reason: "Refilling", message: "more members are about to start" };
  const name = present(late.actor).name;
  if (isOutdated(pool, late))
    return {
      reason: "Replacing",
      message: `member ${name} is of template ${pathOf(templateOfMember(pool, late))}`,
    };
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
