// A booking counts for each whole second of the wall clock that begins while it stands. So an atespace's meter is
// written once a second at most, however many actors start and stop, and not at all while nothing changes.

import type { Meter, StoredSize } from "../../../gen/berth/store/v1/store_pb.js";
import type { ResourceName } from "../../model/quantity.js";
import { unscoped } from "../../model/refs.js";
import { amountIn, NOTHING, plus, resourcesIn, type Size, sizeWith } from "../../model/size.js";
import type { Ledger } from "../ledger.js";
import { BOOKED, METER_READINGS, METERS } from "./tables.js";

export const HOUR_SECONDS = 3600;

/** Brings an atespace's meter up to now. Call it before any change to what the atespace books. */
export function advanceMeter(ledger: Ledger, atespace: string): void {
  const [meter, second] = [ledger.get(METERS, unscoped(atespace)), Number(ledger.time.seconds)];
  // Another replica's clock may be ahead of this one's.
  if (meter && meter.second >= second) return;
  const booked = ledger.index(BOOKED).of(atespace);
  const hour = Math.floor(second / HOUR_SECONDS);
  if (meter && meter.second < hour * HOUR_SECONDS)
    ledger.put(METER_READINGS, {
      $typeName: "berth.store.v1.MeterReading",
      hour,
      meter,
      booked: toStoredSize(booked),
    });
  const totals = toStoredSize(totalsAt(meter, booked, second));
  ledger.put(METERS, { $typeName: "berth.store.v1.Meter", atespace, second, totals });
}

/** The totals at a later second, if `booked` stood all the while. */
export function totalsAt(meter: Meter | undefined, booked: Size, second: number): Size {
  if (!meter) return NOTHING;
  const seconds = Math.max(0, second - meter.second);
  const added = sizeWith(
    booked.slots * seconds,
    resourcesIn(booked),
    (name) => amountIn(booked, name) * BigInt(seconds),
  );
  return plus(fromStoredSize(meter.totals), added);
}

export function fromStoredSize(stored: StoredSize | undefined): Size {
  const { slots = 0, amounts = {} } = stored ?? {};
  return sizeWith(slots, Object.keys(amounts) as ResourceName[], (name) => BigInt(amounts[name] ?? 0));
}

function toStoredSize(size: Size): StoredSize {
  const amounts = Object.fromEntries(resourcesIn(size).map((name) => [name, String(size[name])]));
  return { $typeName: "berth.store.v1.StoredSize", slots: size.slots, amounts };
}
