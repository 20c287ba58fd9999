import { rowKey } from "../../ledger/table.js";
import { isWaiting } from "../../model/actor.js";
import { actorKey } from "../../model/refs.js";
import { ACTORS } from "../actors/tables.js";
import { actorPath } from "../audit.js";
import { command } from "../ledger.js";
import { objectKey } from "../objects.js";
import { quotaGains } from "../quotas/gains.js";
import type { Resource } from "../resource.js";
import { WORKERS } from "../workers/tables.js";
import { expireTickets } from "./queue.js";
import { refreshReasons, serveAtespace, serveWaiters } from "./serving.js";
import { isOwedToQueue, QUEUE, TURNS, WAITERS } from "./tables.js";

/** Each may cost a scan of the fleet. */
const LANES_REFRESHED_PER_TICK = 4;

export const QUEUE_RESOURCE: Resource = {
  tables: [WAITERS, TURNS],
  indexes: [QUEUE],
  // Straight after the command that may have made room, so that no later one can take that room first.
  followUp(changes, view) {
    if (view.count(WAITERS) === 0) return undefined;
    const workers = changes
      .filter(({ table, key }) => table === WORKERS && !isOwedToQueue(view, key.name))
      .map(({ key }) => key.name);
    const gains = quotaGains(view, changes);
    if (workers.length + gains.size === 0) return undefined;
    return command("serve waiters", [], (ledger) => {
      serveWaiters(ledger, workers);
      for (const [atespace, freed] of gains)
        if (ledger.count(WAITERS, atespace) > 0) serveAtespace(ledger, atespace, freed);
    });
  },
  steps: (view, tick) =>
    Array.from({ length: Math.min(LANES_REFRESHED_PER_TICK, view.count(WAITERS)) }, (_, turn) => ({
      subject: String(turn),
      ...command("refresh waiters' reasons", [], (ledger) => {
        const lanes = ledger.index(QUEUE).lanes();
        const lane = turn < lanes.length && lanes[(tick * LANES_REFRESHED_PER_TICK + turn) % lanes.length];
        if (lane) refreshReasons(ledger, lane);
      }),
    })),
  due: (view, { nowMs }) =>
    view
      .all(WAITERS)
      .filter(({ tickets }) => tickets.some(({ dueMs }) => dueMs <= nowMs))
      .map(actorKey)
      .map((key) => command("expire tickets", [rowKey(ACTORS, key)], (ledger) => expireTickets(ledger, key))),
  audit(view, audit) {
    const tickOff = audit.expectActors(view.all(WAITERS), (waiter) => [
      `actor ${actorPath(waiter)}`,
      "is in the queue, but does not wait",
    ]);
    return (actor, flag) => {
      if (isWaiting(actor) && !tickOff(view.get(WAITERS, objectKey(actor))))
        flag("waits, but is not in the queue");
    };
  },
};
