import { type Assignment, MeterReadingSchema, MeterSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { memoryTable, storedTable } from "../../ledger/table.js";
import { type Key, present, unscoped } from "../../model/refs.js";
import { type Size, actorSize } from "../../model/size.js";
import { ASSIGNMENTS } from "../workers/tables.js";
import { SumsByAtespace } from "./sums.js";

/** Enough for hours since 1970, so that the keys sort as the hours do. */
const HOUR_DIGITS = 7;

export const METERS = memoryTable("meters", MeterSchema, ({ atespace }) => unscoped(atespace));

/** By atespace: one for each hour in which its bookings changed. */
export const METER_READINGS = storedTable("meter_readings", MeterReadingSchema, ({ hour, meter }) =>
  readingKey(present(meter).atespace, hour),
);

/** What each atespace's actors book. Room that is only waiting for a sandbox to stop is nobody's. */
export const BOOKED = {
  table: ASSIGNMENTS,
  create: (): SumsByAtespace<Assignment> => new SumsByAtespace(bookedBy),
};

export function bookedBy({ booking }: Assignment): [atespace: string, size: Size] | undefined {
  return booking?.actor && !booking.releasing
    ? [booking.actor.atespace, actorSize(booking.resources)]
    : undefined;
}

export function readingKey(atespace: string, hour: number): Key {
  return { scope: atespace, name: String(hour).padStart(HOUR_DIGITS, "0") };
}
