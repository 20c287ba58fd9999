import type { Expiry } from "../../../gen/berth/store/v1/store_pb.js";
import { actorKey, present } from "../../model/refs.js";
import { deleteActor } from "../actors/lifecycle.js";
import { announce } from "../actors/status.js";
import { actorRow, ACTORS } from "../actors/tables.js";
import { type Command, command } from "../ledger.js";
import { EXPIRIES } from "./tables.js";

/** Deletes an actor whose time to live has ended, in whatever state it is. */
export function expire(expiry: Expiry): Command {
  return command("expire actor", [actorRow(present(expiry.actor))], (ledger) => {
    const actor = ledger.get(ACTORS, actorKey(expiry));
    // The time was changed since the row was read, or another server has dealt with it.
    if (actor?.status?.expireAtMs !== expiry.dueMs) return;
    ledger.remove(EXPIRIES, expiry);
    announce(ledger, "actor expired", actor);
    deleteActor(ledger, actor, true);
  });
}
