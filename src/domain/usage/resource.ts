import { unscoped } from "../../model/refs.js";
import { command } from "../ledger.js";
import type { Resource } from "../resource.js";
import { advanceMeter } from "./meters.js";
import { BOOKED, METER_READINGS, METERS } from "./tables.js";

export const USAGE_RESOURCE: Resource = {
  tables: [METERS, METER_READINGS],
  indexes: [BOOKED],
  // Actors that were placed before the store had meters are counted from now on.
  steps: (view) =>
    view
      .index(BOOKED)
      .atespaces()
      .filter((atespace) => !view.get(METERS, unscoped(atespace)))
      .map((atespace) => ({
        subject: atespace,
        ...command("start meter", [], (ledger) => advanceMeter(ledger, atespace)),
      })),
};
