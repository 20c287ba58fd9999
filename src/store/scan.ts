import { setImmediate } from "node:timers/promises";
import { FLEET_TABLES, type Key, type Table } from "../domain/tables.js";
import type { FleetRecords } from "../scheduler/fleet-records.js";
import { decodeRecord } from "./codec.js";
import type { Bounds, Reader, StoredRow } from "./driver.js";

/** How much a long read takes at once: a few milliseconds' work, after which other calls get a turn. */
export const STRIDE: Bounds = { rowsMax: 1000, bytesMax: 4 * 1024 * 1024 };

/** Every row of a table, in order, a page at a time. */
export async function* scan(reader: Reader, table: Table): AsyncGenerator<readonly StoredRow[]> {
  let after: Key | undefined;
  for (;;) {
    const { rows, more } = await reader.page(table, { ...STRIDE, after });
    yield rows;
    if (!more) return;
    after = rows.at(-1);
    await setImmediate();
  }
}

export async function loadFleet<F extends FleetRecords>(reader: Reader, fleet: F): Promise<F> {
  for (const table of FLEET_TABLES) {
    for await (const rows of scan(reader, table)) {
      for (const row of rows) fleet.set(table, row, decodeRecord(table, row.body));
    }
  }
  return fleet;
}
