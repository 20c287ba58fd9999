import { randomUUID } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Database from "better-sqlite3";
import pg from "pg";
import { inject } from "vitest";
import { sql } from "./postgres.js";

/** The store that this run of the suite is on. */
export const STORE = inject("postgres") ? "postgres" : "sqlite";

export interface TestDatabase {
  /** What `--db` takes. */
  readonly location: string;
  /** Runs `action` while the database fails every write, as a full disk would. */
  whileFailing<T>(action: () => Promise<T>): Promise<T>;
  /** Runs `action` while another program holds every lock that a writer or a migration needs. */
  whileLocked<T>(action: () => Promise<T>): Promise<T>;
  drop(): Promise<void>;
}

/** An empty database. Few tests know which store they run on. */
export function createDatabase(store = STORE): Promise<TestDatabase> {
  return store === "postgres" ? createSchema() : createFile();
}

async function createFile(): Promise<TestDatabase> {
  const directory = await mkdtemp(join(tmpdir(), "berth-test-"));
  const location = join(directory, "berth.db");
  async function between<T>(before: string, action: () => Promise<T>, after: string) {
    const db = new Database(location).exec(before);
    return action().finally(() => db.exec(after).close());
  }
  return {
    location,
    // Every commit updates the head.
    whileFailing: (action) =>
      between(
        "CREATE TRIGGER fail BEFORE UPDATE ON head BEGIN SELECT RAISE(ABORT, 'full'); END",
        action,
        "DROP TRIGGER fail",
      ),
    whileLocked: (action) => between("BEGIN IMMEDIATE", action, "ROLLBACK"),
    drop: () => rm(directory, { recursive: true, force: true }),
  };
}

async function createSchema(): Promise<TestDatabase> {
  const cluster = inject("postgres")!;
  const schema = `test_${randomUUID().replaceAll("-", "")}`;
  await sql(cluster, `CREATE SCHEMA ${schema}`);
  const location = `${cluster}?options=-csearch_path%3D${schema}`;
  async function between<T>(before: string, action: () => Promise<T>, after: string) {
    const client = new pg.Client(location);
    await client.connect();
    await client.query(before);
    return action().finally(() => client.query(after).finally(() => client.end()));
  }
  return {
    location,
    whileFailing: (action) =>
      between(
        `CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TRIGGER fail BEFORE UPDATE ON berth_head EXECUTE FUNCTION fail()`,
        action,
        "DROP FUNCTION fail CASCADE",
      ),
    whileLocked: (action) => between("BEGIN; SELECT FROM berth_head FOR UPDATE", action, "ROLLBACK"),
    // It goes with the cluster, which is cheaper.
    drop: () => Promise.resolve(),
  };
}
