import { type Actor, ActorState, type ActorStatus } from "../../../gen/ateapi/actor_pb.js";
import { ConditionStatus, type Resources } from "../../../gen/ateapi/common_pb.js";
import type { Crash } from "../../../gen/berth/store/v1/store_pb.js";
import { hostOf, stateOf } from "../../model/actor.js";
import {
  type Cause,
  falseBecause,
  type Observation,
  trueBecause,
  withCondition,
  without,
} from "../../model/conditions.js";
import { copyWith } from "../../model/copy.js";
import { keyOf, metadataOf, pathOf, present, refTo } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { templateClass } from "../../model/sandbox-class.js";
import { actorSize, sameSize } from "../../model/size.js";
import { CRASHES } from "../crashes/tables.js";
import { recordEvent, type Subject } from "../events/events.js";
import type { Ledger, LedgerEvent } from "../ledger.js";
import { timeRun } from "../lifetimes/timers.js";
import { save } from "../objects.js";
import { WAITERS } from "../queue/tables.js";
import { templateOf } from "../templates/templates.js";
import { trackMember } from "../warm-pools/membership.js";
import { ACTORS } from "./tables.js";

export const READY = trueBecause("Ready", { reason: "Ready", message: "" });
export const NO_AGENT: Observation = {
  type: "Ready",
  status: ConditionStatus.UNKNOWN,
  reason: "NoAgent",
  message: "placed, not started: the worker has no agent",
};

export function notReady(reason: string, message = ""): Observation {
  return falseBecause("Ready", { reason, message });
}

/** Changes the status of an actor that is yet to be saved. */
export function withStatus(actor: Actor, changes: Partial<ActorStatus>): Actor {
  return { ...actor, status: copyWith(present(actor.status), changes) };
}

/** What the actor books: the size that a resize gave it, or else its template's. */
export function resourcesOf(ledger: Ledger, actor: Actor): Resources | undefined {
  return actor.status?.desiredResources ?? templateOf(ledger, actor).resources;
}

/** An actor without the resize that it has in flight. If it had its template's size, it follows that again. */
export function withoutResize(ledger: Ledger, actor: Actor): Actor {
  const applied = actor.status?.appliedResources;
  const own = sameSize(actorSize(applied), actorSize(templateOf(ledger, actor).resources))
    ? undefined
    : applied;
  return withStatus(actor, { desiredResources: own, appliedResources: own });
}

/**
 * Saves an actor in a new state, which ends any wait for room. `failure` says why this is not the state
 * that was asked for.
 */
export function transition(
  ledger: Ledger,
  actor: Actor,
  state: ActorState,
  ready: Observation,
  failure?: Cause,
): Actor {
  const seen = withCondition(
    without(present(actor.status).conditions, "OperationFailed", "Resizing"),
    ready,
    ledger.time,
  );
  const conditions = failure
    ? withCondition(seen, trueBecause("OperationFailed", failure), ledger.time)
    : seen;
  const saved = save(ledger, ACTORS, timeRun(ledger, actor, withStatus(actor, { state, conditions })));
  if (state === ActorState.CRASHED) ledger.put(CRASHES, crashOf(actor));
  else if (stateOf(actor) === ActorState.CRASHED) ledger.remove(CRASHES, crashOf(actor));
  leaveQueue(ledger, saved);
  trackMember(ledger, saved);
  return saved;
}

export function crashOf(actor: Actor): Crash {
  return { $typeName: "berth.store.v1.Crash", actor: refTo(actor) };
}

export function leaveQueue(ledger: Ledger, actor: Actor): void {
  const waiter = ledger.get(WAITERS, keyOf(metadataOf(actor)));
  if (waiter) ledger.remove(WAITERS, waiter);
}

const WAYS_ON: Partial<Record<ActorState, string>> = {
  [ActorState.RUNNING]: "suspend it first",
  [ActorState.CRASHED]: "recover or revert it first, or delete it",
  [ActorState.SUSPENDED]: "it is at its last durable state already",
};

export function wrongState(actor: Actor, attempt: string, option?: string): Refusal {
  const state = stateOf(actor);
  return new Refusal(
    "WRONG_ACTOR_STATE",
    `actor ${pathOf(metadataOf(actor))} is ${ActorState[state]} and cannot ${attempt}; ${WAYS_ON[state] ?? "wait until it settles"}`,
    { metadata: { state: ActorState[state], ...(option && { option }) } },
  );
}

/** Tells the log, the metrics and the actor's stored events. The first two get only a cause's reason. */
export function announce(
  ledger: Ledger,
  kind: LedgerEvent["kind"],
  actor: Actor,
  why?: Cause | string,
): void {
  const sandboxClass = templateClass(templateOf(ledger, actor));
  const detail = typeof why === "object" ? why.reason : why;
  ledger.announce({ kind, actor: pathOf(metadataOf(actor)), worker: hostOf(actor), sandboxClass, detail });
  recordEvent(ledger, kind, subjectOf(actor), why);
}

export function subjectOf(actor: Actor, worker = hostOf(actor)): Subject {
  const { atespace, name } = metadataOf(actor);
  return { atespace, actor: name, worker };
}
