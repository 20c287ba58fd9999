import { create } from "@bufbuild/protobuf";
import { timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { type Actor, ActorState, TtlMode } from "../../../gen/ateapi/actor_pb.js";
import { ExpirySchema } from "../../../gen/berth/store/v1/store_pb.js";
import { stateOf } from "../../model/actor.js";
import { copyWith } from "../../model/copy.js";
import { present, refTo } from "../../model/refs.js";
import type { Ledger } from "../ledger.js";
import { templateOf } from "../templates/templates.js";
import { memberFor } from "../warm-pools/membership.js";
import { EXPIRIES } from "./tables.js";

// An actor's two timers. Neither runs while it is a member of a warm pool.

export function idleSecondsOf(ledger: Ledger, actor: Actor): number {
  return memberFor(actor) ? 0 : (actor.idleSuspendSeconds ?? templateOf(ledger, actor).idleSuspendSeconds);
}

/** Starts the actor's time to live afresh. Returns the actor, and leaves saving it to the caller. */
export function restartTtl(ledger: Ledger, actor: Actor): Actor {
  const stopped = memberFor(actor) !== undefined || isBetweenRuns(actor);
  return expireIn(
    ledger,
    actor,
    stopped ? 0 : 1000 * (actor.ttlSeconds ?? templateOf(ledger, actor).ttlSeconds),
  );
}

/** Stops or starts a time to live that limits one run, if this change of state ends or begins a run. */
export function timeRun(ledger: Ledger, before: Actor, after: Actor): Actor {
  return isBetweenRuns(before) === isBetweenRuns(after) ? after : restartTtl(ledger, after);
}

/** Never true of an actor whose time to live runs in every state. */
function isBetweenRuns(actor: Actor): boolean {
  return (
    actor.ttlMode !== TtlMode.UNSPECIFIED &&
    [ActorState.SUSPENDED, ActorState.RESUMING].includes(stateOf(actor))
  );
}

/** 0 means never. */
export function expireIn(ledger: Ledger, actor: Actor, ttlMs: number): Actor {
  dropExpiry(ledger, actor);
  const dueMs = ttlMs && Math.ceil(ledger.clock.nowMs + ttlMs);
  if (dueMs) ledger.put(EXPIRIES, create(ExpirySchema, { actor: refTo(actor), dueMs }));
  const expireTime = dueMs ? timestampFromMs(timestampMs(ledger.time) + ttlMs) : undefined;
  return { ...actor, status: copyWith(present(actor.status), { expireAtMs: dueMs, expireTime }) };
}

export function dropExpiry(ledger: Ledger, actor: Actor): void {
  const dueMs = actor.status?.expireAtMs;
  if (dueMs) ledger.remove(EXPIRIES, create(ExpirySchema, { actor: refTo(actor), dueMs }));
}
