import { setImmediate } from "node:timers/promises";
import { FLEET_TABLES, type Table } from "../domain/tables.js";
import { decodeRecord } from "../ledger/codec.js";
import type { FleetRecords } from "../ledger/memory.js";
import { type Key, unscoped } from "../model/refs.js";
import type { Bounds, Page, Range, Reader, StoredRow } from "./driver.js";
import { take } from "./take.js";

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

/** A page that holds rows of only these atespaces, which are in order. It reads no others, however many there are. */
export async function pageWithin(
  reader: Reader,
  table: Table,
  range: Range,
  atespaces: readonly string[] | undefined,
): Promise<Page> {
  if (!atespaces || range.scope !== undefined) return reader.page(table, range);
  const { after = { scope: "", name: "" } } = range;
  if (table === "atespaces") {
    const found = await reader.rows(table, atespaces.filter((name) => name > after.name).map(unscoped));
    return take(
      found.sort((a, b) => (a.name < b.name ? -1 : 1)),
      range,
    );
  }
  let page: Page = { rows: [], more: false };
  for (const scope of atespaces.filter((each) => each >= after.scope)) {
    const next = await reader.page(table, {
      ...range,
      scope,
      after: scope === after.scope ? after : undefined,
    });
    page = take([...page.rows, ...next.rows], range);
    if (page.more || next.more) return { rows: page.rows, more: true };
  }
  return page;
}
