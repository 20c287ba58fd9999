import type { Command } from "../../domain/ledger.js";
import { expire } from "../../domain/lifetimes/expiry.js";
import { EXPIRIES } from "../../domain/lifetimes/tables.js";
import type { Queries } from "../../ledger/queries.js";
import { STRIDE } from "../../store/scan.js";

/** A command for each of the first actors whose time to live has ended. */
export async function dueExpiries(queries: Queries, nowMs: number): Promise<Command[]> {
  async function dueAmongFirst(rowsMax: number): Promise<Command[]> {
    const { records } = await queries.list(EXPIRIES, (reader, table) =>
      reader.page(table, { ...STRIDE, rowsMax }),
    );
    return records.filter(({ dueMs }) => dueMs <= nowMs).map(expire);
  }
  // At most ticks nothing is due, which one row shows.
  return (await dueAmongFirst(1)).length > 0 ? dueAmongFirst(STRIDE.rowsMax) : [];
}
