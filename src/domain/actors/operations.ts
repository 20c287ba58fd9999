import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { type Operation, Verb } from "../../../gen/berth/store/v1/store_pb.js";
import { stateOf } from "../../model/actor.js";
import type { Cause, Observation } from "../../model/conditions.js";
import { keyOf, metadataOf, pathOf, refTo } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import type { Ledger } from "../ledger.js";
import { templateOf } from "../templates/templates.js";
import { transition } from "./status.js";
import { OPERATIONS } from "./tables.js";

/** A stop or a resize saves nothing, so it gets less time, and a forced delete ends within a client's usual deadline. */
export const STOP_MS_MAX = 20_000;

/** How much longer than its allowance an operation may last while its agent keeps reporting progress. */
export const EXTENSION_MS_MAX = 60 * 60_000;

/** The state that an actor is in while each verb is in flight. */
export const STATE_DURING: Readonly<Record<Verb, ActorState>> = {
  [Verb.UNSPECIFIED]: ActorState.UNSPECIFIED,
  [Verb.RESUME]: ActorState.RESUMING,
  [Verb.SUSPEND]: ActorState.SUSPENDING,
  [Verb.PAUSE]: ActorState.SUSPENDING,
  [Verb.REVERT]: ActorState.REVERTING,
  [Verb.DELETE]: ActorState.DELETING,
  [Verb.RESIZE]: ActorState.RUNNING,
};

export function operationOf(ledger: Ledger, actor: Actor): Operation | undefined {
  return ledger.get(OPERATIONS, keyOf(metadataOf(actor)));
}

/** Whether this verb is in flight already. Another verb in flight is a refusal. */
export function joins(ledger: Ledger, actor: Actor, verb: Verb): boolean {
  const operation = operationOf(ledger, actor);
  if (!operation || operation.verb === verb) return operation !== undefined;
  throw inFlight(actor, operation);
}

export function inFlight(actor: Actor, { verb }: Operation): Refusal {
  return new Refusal(
    "OPERATION_IN_FLIGHT",
    `actor ${pathOf(metadataOf(actor))} is in the middle of a ${verbName(verb)}; retry when that has ended`,
    { metadata: { state: ActorState[stateOf(actor)] } },
  );
}

/** Stores the deadline of a state in between, so that it settles whoever is or is not waiting. */
export function beginOperation(ledger: Ledger, actor: Actor, verb: Verb, allowColdStart = false): void {
  const dueMs = ledger.clock.nowMs + allowanceMs(ledger, actor, verb);
  ledger.put(OPERATIONS, {
    $typeName: "berth.store.v1.Operation",
    actor: refTo(actor),
    verb,
    dueMs,
    allowColdStart,
    extendedMs: 0,
  });
}

/** Gives an operation that has moved more bytes its whole allowance again. */
export function extendOperation(ledger: Ledger, actor: Actor): void {
  const operation = operationOf(ledger, actor);
  if (!operation || ![Verb.RESUME, Verb.SUSPEND, Verb.PAUSE].includes(operation.verb)) return;
  const later = putOff(operation, ledger.clock.nowMs + allowanceMs(ledger, actor, operation.verb));
  if (later) ledger.put(OPERATIONS, later);
}

/** Moves a deadline towards `untilMs`, as far as `EXTENSION_MS_MAX` allows. Undefined if it does not move. */
export function putOff<Row extends Pick<Operation, "dueMs" | "extendedMs">>(
  row: Row,
  untilMs: number,
): Row | undefined {
  const gainMs = Math.min(untilMs - row.dueMs, EXTENSION_MS_MAX - row.extendedMs);
  return gainMs > 0 ? { ...row, dueMs: row.dueMs + gainMs, extendedMs: row.extendedMs + gainMs } : undefined;
}

export function endOperation(ledger: Ledger, actor: Actor): void {
  const operation = operationOf(ledger, actor);
  if (operation) ledger.remove(OPERATIONS, operation);
}

/** A transition to RUNNING, SUSPENDED or CRASHED. */
export function settle(
  ledger: Ledger,
  actor: Actor,
  state: ActorState,
  ready: Observation,
  failure?: Cause,
): Actor {
  endOperation(ledger, actor);
  return transition(ledger, actor, state, ready, failure);
}

export function allowanceMs(ledger: Ledger, actor: Actor, verb: Verb): number {
  const { operationTimeoutMs } = ledger.settings;
  if (verb === Verb.REVERT || verb === Verb.DELETE || verb === Verb.RESIZE)
    return Math.min(operationTimeoutMs, STOP_MS_MAX);
  if (verb !== Verb.RESUME) return operationTimeoutMs;
  const probeSeconds = templateOf(ledger, actor).containers.map(
    ({ wakeupProbe }) => wakeupProbe?.timeoutSeconds ?? 0,
  );
  return operationTimeoutMs + 1000 * Math.max(0, ...probeSeconds);
}

export function verbName(verb: Verb): string {
  return Verb[verb].toLowerCase();
}
