import { rowKey } from "../../ledger/table.js";
import { isWaiting } from "../../model/actor.js";
import { actorKey } from "../../model/refs.js";
import { ACTORS } from "../actors/tables.js";
import { actorPath } from "../audit.js";
import { command } from "../ledger.js";
import { objectKey } from "../objects.js";
import type { Resource } from "../resource.js";
import { WORKERS } from "../workers/tables.js";
import { expireTickets, refreshReasons, serveWaiters } from "./queue.js";
import { isOwedToQueue, QUEUE, WAITERS } from "./tables.js";

/** Each may cost a scan of the fleet. */
const SHAPES_REFRESHED_PER_TICK = 4;

export const QUEUE_RESOURCE: Resource = {
  tables: [WAITERS],
  indexes: [QUEUE],
  // Straight after the command that may have made room, so that no later one can take that room first.
  followUp(changes, view) {
    if (view.count(WAITERS) === 0) return undefined;
    const workers = changes
      .filter(({ table, key }) => table === WORKERS && !isOwedToQueue(view, key.name))
      .map(({ key }) => key.name);
    return workers.length > 0
      ? command("serve waiters", [], (ledger) => serveWaiters(ledger, workers))
      : undefined;
  },
  steps: (view, tick) =>
    Array.from({ length: Math.min(SHAPES_REFRESHED_PER_TICK, view.index(QUEUE).shapes) }, (_, turn) => ({
      subject: String(turn),
      ...command("refresh waiters' reasons", [], (ledger) => {
        const queues = ledger.index(QUEUE).queues();
        const queue = queues[(tick * SHAPES_REFRESHED_PER_TICK + turn) % queues.length];
        if (queue) refreshReasons(ledger, queue);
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
