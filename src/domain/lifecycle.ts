import { type Actor, ActorState, type ActorStatus } from "../../gen/ateapi/actor_pb.js";
import { ConditionStatus } from "../../gen/ateapi/common_pb.js";
import { demandOf } from "../scheduler/eligibility.js";
import { noPlacement } from "../scheduler/explanation.js";
import { assignmentOf, book, hostOf, release } from "./bookings.js";
import { type Observation, withCondition } from "./conditions.js";
import type { Ledger, LedgerEvent } from "./ledger.js";
import { Refusal } from "./refusal.js";
import { metadataOf, save } from "./resources.js";
import { templateClass } from "./sandbox-class.js";
import { keyOf, pathOf, present } from "./tables.js";
import { templateOf } from "./templates.js";
import { countUse } from "./usage.js";

const NO_AGENT: Observation = {
  type: "Ready",
  status: ConditionStatus.UNKNOWN,
  reason: "NoAgent",
  message: "placed, not started: the worker has no agent",
};

export function stateOf(actor: Actor): ActorState {
  return present(actor.status).state;
}

export function resumeActor(ledger: Ledger, actor: Actor): { actor: Actor; resumed: boolean } {
  if (stateOf(actor) === ActorState.RUNNING) return { actor, resumed: false };
  if (stateOf(actor) !== ActorState.SUSPENDED) throw wrongState(actor, "be resumed");

  const template = templateOf(ledger, actor);
  const demand = demandOf(actor, template);
  const worker = ledger.choose(demand);
  if (!worker) throw noPlacement(demand, ledger.fleet.survey(demand));

  const workerAssignment = book(ledger, actor, worker, template.resources);
  const status = { state: ActorState.RUNNING, workerAssignment, assignedNode: worker.nodeName };
  const running = transition(ledger, actor, status, NO_AGENT);
  announce(ledger, "actor resumed", running);
  return { actor: running, resumed: true };
}

export function suspendActor(ledger: Ledger, actor: Actor): Actor {
  if (stateOf(actor) === ActorState.SUSPENDED) return actor;
  if (stateOf(actor) !== ActorState.RUNNING) throw wrongState(actor, "be suspended");
  announce(ledger, "actor suspended", actor);
  return vacate(ledger, actor, { state: ActorState.SUSPENDED }, notReady("Suspended"));
}

export function revertActor(ledger: Ledger, actor: Actor): Actor {
  if (stateOf(actor) === ActorState.SUSPENDED) throw wrongState(actor, "be reverted");
  announce(ledger, "actor reverted", actor);
  return vacate(ledger, actor, { state: ActorState.SUSPENDED, crash: undefined }, notReady("Suspended"));
}

export function deleteActor(ledger: Ledger, actor: Actor, anyState: boolean): Actor {
  const assignment = assignmentOf(ledger, actor);
  if (assignment && !anyState) throw wrongState(actor, "be deleted without any_state");
  if (assignment) release(ledger, assignment);
  announce(ledger, "actor deleted", actor);
  countUse(ledger, actor, -1);
  ledger.remove("actors", actor);
  return actor;
}

/** Crashes every actor on a worker, and frees their slots. */
export function crashActorsOn(ledger: Ledger, worker: string, message: string): void {
  const keys = ledger.fleet
    .inScope("assignments", worker)
    .map(({ booking }) => keyOf(present(booking?.actor)));
  ledger.needActors(keys);
  for (const key of keys) {
    const actor = present(ledger.get("actors", key));
    const crash = { $typeName: "ateapi.ActorCrash", message, crashTime: ledger.time } as const;
    announce(ledger, "actor crashed", actor, message);
    vacate(ledger, actor, { state: ActorState.CRASHED, crash }, notReady("Crashed", message));
  }
}

export function notReady(reason: string, message = ""): Observation {
  return { type: "Ready", status: ConditionStatus.FALSE, reason, message };
}

const WAYS_ON: Partial<Record<ActorState, string>> = {
  [ActorState.RUNNING]: "suspend it first",
  [ActorState.CRASHED]: "revert it first, or delete it",
  [ActorState.SUSPENDED]: "it is at its last durable state already",
};

export function wrongState(actor: Actor, attempt: string): Refusal {
  const state = stateOf(actor);
  return new Refusal(
    "WRONG_ACTOR_STATE",
    `actor ${pathOf(metadataOf(actor))} is ${ActorState[state]} and cannot ${attempt}; ${WAYS_ON[state] ?? "wait until it settles"}`,
    { metadata: { state: ActorState[state] } },
  );
}

/** A transition that takes the actor off its worker, if it is on one. */
function vacate(ledger: Ledger, actor: Actor, status: Partial<ActorStatus>, ready: Observation): Actor {
  const assignment = assignmentOf(ledger, actor);
  if (assignment) release(ledger, assignment);
  return transition(ledger, actor, { ...status, workerAssignment: undefined, assignedNode: "" }, ready);
}

function transition(ledger: Ledger, actor: Actor, changes: Partial<ActorStatus>, ready: Observation): Actor {
  const status = present(actor.status);
  const conditions = withCondition(status.conditions, ready, ledger.time);
  return save(ledger, "actors", { ...actor, status: { ...status, ...changes, conditions } });
}

function announce(ledger: Ledger, kind: LedgerEvent["kind"], actor: Actor, detail?: string): void {
  const sandboxClass = templateClass(templateOf(ledger, actor));
  ledger.announce({ kind, actor: pathOf(metadataOf(actor)), worker: hostOf(actor), sandboxClass, detail });
}
