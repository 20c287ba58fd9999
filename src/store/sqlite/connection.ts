/* eslint-disable @typescript-eslint/require-await -- SQLite answers at once, and `async` turns its throws into rejections. */
import type { Database, Statement } from "better-sqlite3";
import type { Key } from "../../model/refs.js";
import type {
  Batch,
  Bounds,
  Lock,
  LogEntry,
  Page,
  Range,
  RowWrite,
  StoredHead,
  StoredRow,
} from "../driver.js";
import { newerFormat } from "../migrations.js";
import { take } from "../take.js";

/** The statements that Berth runs, on one SQLite connection. */
export class Connection implements Lock {
  readonly #statements = new Map<string, Statement>();

  constructor(
    readonly database: Database,
    private readonly format: number,
  ) {}

  async head(): Promise<StoredHead> {
    // A newer Berth may have migrated the file under this one.
    const found = this.sql<number>("PRAGMA user_version").pluck().get() ?? 0;
    if (found > this.format) throw newerFormat(this.database.name, found, this.format);
    return this.sql("SELECT store_id AS storeId, revision, clock FROM head").get() as StoredHead;
  }

  async rows(table: string, keys: readonly Key[]): Promise<StoredRow[]> {
    const select = this.sql<Buffer>(`SELECT body FROM ${table} WHERE scope = ? AND name = ?`).pluck();
    return keys.flatMap(({ scope, name }) => {
      const body = select.get(scope, name);
      return body ? [{ scope, name, body }] : [];
    });
  }

  async page(table: string, range: Range): Promise<Page> {
    const where = range.scope === undefined ? "(scope, name) > (?, ?)" : "scope = ? AND name > ?";
    const select = this.sql<StoredRow>(
      `SELECT scope, name, body FROM ${table} WHERE ${where} ORDER BY scope, name`,
    );
    return take(select.iterate(range.scope ?? range.after?.scope ?? "", range.after?.name ?? ""), range);
  }

  async log(after: number, bounds: Bounds): Promise<LogEntry[]> {
    const select = this.sql<LogEntry>(
      "SELECT revision, body FROM changes WHERE revision > ? ORDER BY revision",
    );
    return take(select.iterate(after), bounds).rows;
  }

  async write(rows: readonly RowWrite[]): Promise<void> {
    for (const { table, scope, name, body, deleted } of rows) {
      if (deleted) this.sql(`DELETE FROM ${table} WHERE scope = ? AND name = ?`).run(scope, name);
      else
        this.sql(`INSERT INTO ${table} VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body`).run(
          scope,
          name,
          body,
        );
    }
  }

  async commit({ rows, entry, head, trimThrough }: Batch): Promise<void> {
    await this.write(rows);
    if (entry) this.sql("INSERT INTO changes VALUES (?, ?)").run(entry.revision, entry.body);
    this.sql("UPDATE head SET store_id = ?, revision = ?, clock = ?").run(
      head.storeId,
      head.revision,
      head.clock,
    );
    if (trimThrough !== undefined) this.sql("DELETE FROM changes WHERE revision <= ?").run(trimThrough);
    this.sql("COMMIT").run();
  }

  async release(): Promise<void> {
    try {
      if (this.database.inTransaction) this.sql("ROLLBACK").run();
    } catch {
      // The next BEGIN fails in its turn and tries again.
    }
  }

  sql<Result>(text: string): Statement<unknown[], Result> {
    let statement = this.#statements.get(text);
    if (!statement) this.#statements.set(text, (statement = this.database.prepare(text)));
    return statement as Statement<unknown[], Result>;
  }
}
