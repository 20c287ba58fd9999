import { command } from "../ledger.js";
import type { Resource } from "../resource.js";
import { EVENT_AGE_MS_MAX, expireEvents } from "./events.js";
import { EVENT_LOGS, EVENTS } from "./tables.js";

export const EVENT_RESOURCE: Resource = {
  tables: [EVENT_LOGS, EVENTS],
  due: (view, { nowMs }) =>
    view
      .all(EVENT_LOGS)
      .filter(({ oldestMs }) => oldestMs + EVENT_AGE_MS_MAX <= nowMs)
      .map(({ name }) => command("expire events", [], (ledger) => expireEvents(ledger, name))),
};
