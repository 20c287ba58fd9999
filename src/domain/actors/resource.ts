import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { Verb } from "../../../gen/berth/store/v1/store_pb.js";
import { rowKey } from "../../ledger/table.js";
import { hostOf, isSettled, localSnapshot, phaseOf, stateOf } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { actorKey, type Key, present } from "../../model/refs.js";
import { actorPath } from "../audit.js";
import { command, type Ledger } from "../ledger.js";
import { objectKey } from "../objects.js";
import type { Resource } from "../resource.js";
import { endRun, markSuspended } from "./endings.js";
import { allowanceMs, STATE_DURING, verbName } from "./operations.js";
import { abandonResize } from "./resize.js";
import { PLACED_ACTORS } from "./roster.js";
import { ACTORS, OPERATIONS } from "./tables.js";

export const ACTOR_RESOURCE: Resource = {
  tables: [ACTORS, OPERATIONS],
  indexes: [PLACED_ACTORS],
  due: (view, { nowMs }) =>
    view
      .all(OPERATIONS)
      .filter(({ dueMs }) => dueMs <= nowMs)
      .map(actorKey)
      .map((key) =>
        command("expire operation", [rowKey(ACTORS, key)], (ledger) => expireOperation(ledger, key)),
      ),
  audit(view, audit) {
    const tickOff = audit.expectActors(view.all(OPERATIONS), (operation) => [
      `actor ${actorPath(operation)}`,
      "has a deadline, but nothing in flight",
    ]);
    return (actor, flag) => {
      const [state, host] = [ActorState[stateOf(actor)], hostOf(actor)];
      const operation = view.get(OPERATIONS, objectKey(actor));
      if ((!isSettled(actor) || phaseOf(actor) === "resizing") && !tickOff(operation))
        flag(`is ${state} with no deadline`);
      if (operation && !isSettled(actor) && STATE_DURING[operation.verb] !== stateOf(actor))
        flag(`is ${state} in the middle of a ${verbName(operation.verb)}`);
      if ((host !== undefined) !== needsWorker(actor))
        flag(`is ${state} with ${host === undefined ? "no worker" : `worker ${host}`}`);
    };
  },
};

/** Settles an actor whose deadline has passed. */
function expireOperation(ledger: Ledger, key: Key): void {
  const operation = ledger.get(OPERATIONS, key);
  if (!operation || operation.dueMs > ledger.clock.nowMs) return;
  const actor = present(ledger.get(ACTORS, key));
  const last = present(conditionOf(actor, "Resizing") ?? conditionOf(actor, "Ready"));
  const seconds = (allowanceMs(ledger, actor, operation.verb) + Math.round(operation.extendedMs)) / 1000;
  const message = `the ${verbName(operation.verb)} did not end within ${seconds} s; last seen ${last.reason}: ${last.message}`;
  const cause = { reason: "DeadlineExceeded", message };
  if (operation.verb === Verb.RESIZE) abandonResize(ledger, actor, cause);
  // Only the upload of a paused actor has no worker, and its local snapshot is still whole.
  else if (stateOf(actor) === ActorState.SUSPENDING && hostOf(actor) === undefined)
    markSuspended(ledger, actor, "confirmed", cause);
  else endRun(ledger, actor, "unconfirmed", cause);
}

function needsWorker(actor: Actor): boolean {
  const state = stateOf(actor);
  if (state === ActorState.SUSPENDING) return localSnapshot(actor) === undefined;
  return state !== ActorState.SUSPENDED && state !== ActorState.CRASHED;
}
