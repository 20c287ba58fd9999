import type { Message } from "@bufbuild/protobuf";
import type { Reader } from "../store/driver.js";
import { rowId } from "./codec.js";
import type { RowKey, Table } from "./table.js";

const ROWS_PER_FETCH_MAX = 1024;

/**
 * The rows that one batch has of the tables that are not in memory, by `rowId`. Undefined stands for one that does not
 * exist. A row stays encoded until it is read, since many are fetched only in case they are needed.
 */
export type LoadedRows = Map<string, Message | Uint8Array | undefined>;

/** Fetches what the first of these commands read, and is not loaded yet. It asks for all tables at once. */
export async function fetchRows(
  loaded: LoadedRows,
  reader: Reader,
  commands: readonly { readonly reads: readonly RowKey[] }[],
): Promise<void> {
  const missing = new Map<Table, RowKey[]>();
  // Commands may share long lists of rows, and this test is cheaper than making a row's id.
  const seen = new Set<RowKey>();
  let count = 0;
  for (const { reads } of commands) {
    if (count >= ROWS_PER_FETCH_MAX) break;
    for (const row of reads) {
      if (seen.has(row)) continue;
      seen.add(row);
      const id = rowId(row.table.name, row);
      if (row.table.inMemory || loaded.has(id)) continue;
      loaded.set(id, undefined);
      const keys = missing.get(row.table) ?? [];
      if (keys.push(row) === 1) missing.set(row.table, keys);
      count++;
    }
  }
  await Promise.all(
    Array.from(missing, async ([table, keys]) => {
      for (const row of await reader.rows(table.name, keys)) loaded.set(rowId(table.name, row), row.body);
    }),
  );
}
