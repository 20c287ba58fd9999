import { type Actor, ActorState, TtlMode } from "../../../gen/ateapi/actor_pb.js";
import { type Expiry, Verb } from "../../../gen/berth/store/v1/store_pb.js";
import { hostOf, stateOf } from "../../model/actor.js";
import { actorKey, present } from "../../model/refs.js";
import { isConnected } from "../../model/worker.js";
import { deleteActor, suspendActor } from "../actors/lifecycle.js";
import { operationOf } from "../actors/operations.js";
import { announce } from "../actors/status.js";
import { actorRow, ACTORS } from "../actors/tables.js";
import { command, type Command, type Ledger } from "../ledger.js";
import { save } from "../objects.js";
import { workerNamed } from "../workers/assignments.js";
import { EXPIRIES } from "./tables.js";
import { expireIn } from "./timers.js";

/** The end of a run is tried again after this long, until the actor is SUSPENDED or gone. A save may fail. */
const RETRY_MS = 10_000;

/** Deletes or suspends an actor whose time to live has ended. */
export function expire(expiry: Expiry): Command {
  return command("expire actor", [actorRow(present(expiry.actor))], (ledger) => {
    const actor = ledger.get(ACTORS, actorKey(expiry));
    // The time was changed since the row was read, or another server has dealt with it.
    if (actor?.status?.expireAtMs !== expiry.dueMs) return;
    const { ttlMode } = actor;
    // A suspend that began in time saves the actor from the end of its run.
    const deletes =
      ttlMode === TtlMode.UNSPECIFIED ||
      (ttlMode === TtlMode.RUN_THEN_DELETE && stateOf(actor) !== ActorState.SUSPENDING);
    if (deletes) {
      ledger.remove(EXPIRIES, expiry);
      announce(ledger, "actor expired", actor);
      deleteActor(ledger, actor, true);
      return;
    }
    const retryMs = stateOf(actor) === ActorState.CRASHED ? 0 : RETRY_MS;
    const overdue = save(ledger, ACTORS, expireIn(ledger, actor, retryMs));
    if (!canBeSaved(ledger, overdue)) return;
    announce(ledger, "actor expired", overdue);
    const withoutMemory = ttlMode === TtlMode.RUN_THEN_SUSPEND_WITHOUT_MEMORY;
    suspendActor(ledger, overdue, Verb.SUSPEND, { withoutMemory });
  });
}

/** A suspend that waited for a disconnected agent would crash the actor at its deadline. */
function canBeSaved(ledger: Ledger, actor: Actor): boolean {
  if (stateOf(actor) !== ActorState.RUNNING || operationOf(ledger, actor)) return false;
  const worker = workerNamed(ledger, present(hostOf(actor)));
  return !worker.status?.agent || isConnected(worker);
}
