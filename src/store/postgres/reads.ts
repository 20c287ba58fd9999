import type { Bounds, LogEntry, Reader, StoredHead, StoredRow } from "../driver.js";
import { newerFormat } from "../migrations.js";
import { take } from "../take.js";
import type { PooledConnection } from "./connection.js";

export const HEAD = `SELECT format, store_id AS "storeId", revision::float8, clock,
  (SELECT nonce FROM berth_changes WHERE revision = berth_head.revision) FROM berth_head`;

/** A commit that a replica has read or made. */
export interface SeenCommit {
  readonly storeId?: string;
  readonly revision: number;
  /** Null if the commit has no entry in the log, or one from format 1. */
  readonly nonce: string | null;
}

type OnSeen = (commit: SeenCommit) => void;

export type HeadRow = StoredHead & SeenCommit & { readonly format: number };

/** A replica that a newer one has migrated the store under must stop, not write what it does not understand. */
export function checkedHead([row]: HeadRow[], format: number, onSeen?: OnSeen): StoredHead {
  if (!row) throw new Error("the table berth_head is empty");
  if (row.format > format) throw newerFormat("the database", row.format, format);
  onSeen?.(row);
  return { storeId: row.storeId, revision: row.revision, clock: row.clock };
}

export function readsOver(query: PooledConnection["query"], format: number, onSeen?: OnSeen): Reader {
  return {
    head: async () => checkedHead(await query<HeadRow>(HEAD, [], "head"), format, onSeen),

    rows: (table, keys) =>
      query<StoredRow>(
        `SELECT scope, name, body FROM unnest($1::text[], $2::text[]) AS wanted (scope, name) JOIN berth_${table} USING (scope, name)`,
        [keys.map(({ scope }) => scope), keys.map(({ name }) => name)],
        `rows ${table}`,
      ),

    async page(table, { scope, after, ...bounds }) {
      const where = scope === undefined ? "(scope, name) > ($3, $4)" : "scope = $3 AND name > $4";
      const rows = await query<StoredRow>(
        bounded("scope, name", `berth_${table} WHERE ${where}`, "scope, name"),
        [...limits(bounds), scope ?? after?.scope ?? "", after?.name ?? ""],
        `page ${table} ${scope === undefined ? "all" : "scope"}`,
      );
      return take(rows, bounds);
    },

    async log(after, bounds) {
      const text = bounded("revision::float8, nonce", "berth_changes WHERE revision > $3", "revision");
      const entries = await query<LogEntry & SeenCommit>(text, [...limits(bounds), after], "log");
      for (const entry of entries) onSeen?.(entry);
      return take(entries, bounds).rows.map(({ revision, body }) => ({ revision, body }));
    },
  };
}

/** Selects the rows within the bounds and one more, without sending the bodies of those beyond. */
function bounded(columns: string, source: string, order: string): string {
  return `SELECT ${columns}, body FROM (
    SELECT *, row_number() OVER run AS place, sum(octet_length(body)) OVER run - octet_length(body) AS bytes_before
    FROM (SELECT * FROM ${source} ORDER BY ${order} LIMIT $1) AS front WINDOW run AS (ORDER BY ${order})
  ) AS measured WHERE bytes_before <= $2 OR place = 2 ORDER BY place`;
}

function limits({ rowsMax, bytesMax }: Bounds): number[] {
  return [rowsMax + 1, Math.floor(bytesMax)];
}
