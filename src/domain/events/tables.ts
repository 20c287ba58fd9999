import { EventLogSchema, LoggedEventSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { memoryTable, storedTable } from "../../ledger/table.js";
import { type Key, unscoped } from "../../model/refs.js";

/** Enough for any number that a log will reach, so that the keys sort as the numbers do. */
const NUMBER_DIGITS = 15;

/** Routine events have a log of their own, so that they never push a notable one out. */
export type Importance = "routine" | "notable";

export const EVENT_LOGS = memoryTable("event_logs", EventLogSchema, ({ name }) => unscoped(name));

export const EVENTS = {
  ...storedTable("events", LoggedEventSchema, ({ log, number }) => eventKey(log, number)),
  private: true,
};

/** The workers' events are those of no atespace. */
export function logName(atespace: string, importance: Importance): string {
  return `${atespace}/${importance}`;
}

export function eventKey(log: string, number: number): Key {
  return { scope: log, name: String(number).padStart(NUMBER_DIGITS, "0") };
}
