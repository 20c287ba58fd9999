import { type Actor, ActorState, SalvageState, type Snapshot } from "../../gen/ateapi/actor_pb.js";
import { conditionOf } from "./conditions.js";
import { present } from "./refs.js";

export function stateOf(actor: Actor): ActorState {
  return present(actor.status).state;
}

/** The `Ready` reason of an actor that is queued for room. */
export const WAITING = "Waiting";

/** Why an agent declines to save a sandbox that is no longer idle. */
export const IN_USE = "InUse";

export function isWaiting(actor: Actor): boolean {
  return stateOf(actor) === ActorState.SUSPENDED && conditionOf(actor, "Ready")?.reason === WAITING;
}

/** The state, with the waits that the API's states do not show. */
export function phaseOf(actor: Actor): ActorState | "waiting" | "resizing" | "salvaging" | "checkpointing" {
  if (actor.status?.crash?.salvage?.state === SalvageState.PENDING) return "salvaging";
  if (isWaiting(actor)) return "waiting";
  if (conditionOf(actor, "Resizing")) return "resizing";
  return stateOf(actor) === ActorState.RUNNING && conditionOf(actor, "Checkpointing")
    ? "checkpointing"
    : stateOf(actor);
}

const SETTLED = new Set([ActorState.RUNNING, ActorState.SUSPENDED, ActorState.CRASHED]);

export function isSettled(actor: Actor): boolean {
  return SETTLED.has(stateOf(actor));
}

/** The name of the worker that hosts the actor. */
export function hostOf(actor: Actor): string | undefined {
  return actor.status?.workerAssignment?.worker?.name;
}

export function latestSnapshot(actor: Actor): Snapshot | undefined {
  return actor.status?.snapshots.at(-1);
}

export function localSnapshot(actor: Actor): Snapshot | undefined {
  return actor.status?.snapshots.find(({ locality }) => locality !== "");
}

export function durableSnapshot(actor: Actor): Snapshot | undefined {
  return actor.status?.snapshots.find((each) => each.durableSnapshot);
}
