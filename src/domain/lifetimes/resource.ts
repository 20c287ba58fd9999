import { present } from "../../model/refs.js";
import { actorRow } from "../actors/tables.js";
import { command } from "../ledger.js";
import type { Resource } from "../resource.js";
import { ASSIGNMENTS } from "../workers/tables.js";
import { dueForSuspend, suspendIfIdle } from "./idleness.js";
import { EXPIRIES, IDLE_SANDBOXES } from "./tables.js";

/** Expiries are not in memory, so the ticker reads those that are due from the store. */
export const LIFETIME_RESOURCE: Resource = {
  tables: [IDLE_SANDBOXES, EXPIRIES],
  due: (view, { nowMs }) =>
    view.all(IDLE_SANDBOXES).flatMap((idle) => {
      const key = IDLE_SANDBOXES.keyOf(idle);
      const booking = dueForSuspend(view, key, nowMs)?.booking;
      return booking
        ? command("suspend idle actor", [actorRow(present(booking.actor))], (ledger) =>
            suspendIfIdle(ledger, key),
          )
        : [];
    }),
  audit(view, audit) {
    for (const idle of view.all(IDLE_SANDBOXES))
      if (!view.get(ASSIGNMENTS, IDLE_SANDBOXES.keyOf(idle)))
        audit.flag(`worker ${idle.worker}`, `has no assignment for the idle sandbox ${idle.sandboxId}`);
    return undefined;
  },
};
