import { setImmediate } from "node:timers/promises";
import { type Key, unscoped } from "../model/refs.js";
import { compareText } from "../model/text.js";
import type { Bounds, Page, Range, Reader, StoredRow } from "./driver.js";
import { take } from "./take.js";

/** How much a long read takes at once: a few milliseconds' work, after which other calls get a turn. */
export const STRIDE: Bounds = { rowsMax: 1000, bytesMax: 4 * 1024 * 1024 };

/** Every row of a table, in order, a page at a time. */
export async function* scan(reader: Reader, table: string): AsyncGenerator<readonly StoredRow[]> {
  let after: Key | undefined;
  for (;;) {
    const { rows, more } = await reader.page(table, { ...STRIDE, after });
    yield rows;
    if (!more) return;
    after = rows.at(-1);
    await setImmediate();
  }
}

/** A page of the rows with these names and no scope. */
export async function pageAmong(
  reader: Reader,
  table: string,
  range: Range,
  names: readonly string[],
): Promise<Page> {
  const found = await reader.rows(
    table,
    names.filter((name) => name > (range.after?.name ?? "")).map(unscoped),
  );
  return take(
    found.sort((a, b) => compareText(a.name, b.name)),
    range,
  );
}

/** A page that holds rows of only these scopes, which are in order. It reads no others, however many there are. */
export async function pageWithin(
  reader: Reader,
  table: string,
  range: Range,
  scopes: readonly string[] | undefined,
): Promise<Page> {
  if (!scopes || range.scope !== undefined) return reader.page(table, range);
  const { after = { scope: "", name: "" } } = range;
  let page: Page = { rows: [], more: false };
  for (const scope of scopes.filter((each) => each >= after.scope)) {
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
