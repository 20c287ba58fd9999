import { createHash } from "node:crypto";
import type { Batch, RowWrite } from "../driver.js";
import type { PooledConnection } from "./connection.js";

/**
 * Writes beyond this may be seconds on their way, so they are not prepared. Their text then arrives first, and shows
 * the backend as active, which tells a waiting replica that this one has not fallen silent.
 */
const PREPARED_BYTES_MAX = 128 * 1024;

/** One statement that does several writes, as common table expressions, in one round trip. */
class Writes {
  readonly #steps: string[] = [];
  readonly #values: unknown[] = [];

  /** `step` is given a function that turns a value into its placeholder. */
  add(step: (bind: (value: unknown, type: string) => string) => string): void {
    this.#steps.push(step((value, type) => `$${this.#values.push(value)}::${type}`));
  }

  addRows(rows: readonly RowWrite[]): void {
    const groups = new Map<string, RowWrite[]>();
    for (const row of rows) {
      const id = `${row.table} ${row.deleted}`;
      const group = groups.get(id) ?? [];
      if (group.push(row) === 1) groups.set(id, group);
    }
    // In a fixed order, so that batches that touch the same tables share a prepared statement.
    for (const [, group] of [...groups].sort(([a], [b]) => (a < b ? -1 : 1))) this.#addGroup(group);
  }

  async run(connection: PooledConnection): Promise<void> {
    const text = `WITH ${this.#steps.map((step, index) => `step${index} AS (${step})`).join(", ")} SELECT`;
    const bytes = this.#values.reduce<number>(
      (sum, each) => sum + (each instanceof Uint8Array ? each.length : 0),
      0,
    );
    const name =
      bytes > PREPARED_BYTES_MAX ? undefined : createHash("sha256").update(text).digest("base64url");
    await connection.query(text, this.#values, name);
  }

  #addGroup(rows: readonly RowWrite[]): void {
    const { table, deleted } = rows[0] as RowWrite;
    this.add((bind) => {
      const keys = `${bind(
        rows.map(({ scope }) => scope),
        "text[]",
      )}, ${bind(
        rows.map(({ name }) => name),
        "text[]",
      )}`;
      if (deleted) {
        return `DELETE FROM berth_${table} AS stored USING unnest(${keys}) AS gone (scope, name)
          WHERE stored.scope = gone.scope AND stored.name = gone.name`;
      }
      // pg would send an array of bodies as hex text. One value goes as it is, and is cut up there.
      const bodies = bind(Buffer.concat(rows.map(({ body }) => body)), "bytea");
      let end = 1;
      const starts = bind(
        rows.map(({ body }) => (end += body.length) - body.length),
        "integer[]",
      );
      const lengths = bind(
        rows.map(({ body }) => body.length),
        "integer[]",
      );
      return `INSERT INTO berth_${table} SELECT scope, name, substring(${bodies} FROM start FOR length)
        FROM unnest(${keys}, ${starts}, ${lengths}) AS written (scope, name, start, length)
        ON CONFLICT (scope, name) DO UPDATE SET body = excluded.body`;
    });
  }
}

export async function writeRows(connection: PooledConnection, rows: readonly RowWrite[]): Promise<void> {
  if (rows.length === 0) return;
  const writes = new Writes();
  writes.addRows(rows);
  await writes.run(connection);
}

export async function writeBatch(
  connection: PooledConnection,
  { rows, entry, head, trimThrough }: Batch,
  nonce: string,
): Promise<void> {
  const writes = new Writes();
  writes.addRows(rows);
  if (entry)
    writes.add(
      (bind) =>
        `INSERT INTO berth_changes VALUES (${bind(entry.revision, "bigint")}, ${bind(entry.body, "bytea")}, ${bind(nonce, "uuid")})`,
    );
  if (trimThrough !== undefined)
    writes.add((bind) => `DELETE FROM berth_changes WHERE revision <= ${bind(trimThrough, "bigint")}`);
  writes.add(
    (bind) =>
      `UPDATE berth_head SET store_id = ${bind(head.storeId, "text")}, revision = ${bind(head.revision, "bigint")}, clock = ${bind(head.clock, "bytea")}`,
  );
  await writes.run(connection);
}
