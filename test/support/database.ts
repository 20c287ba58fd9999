import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Database from "better-sqlite3";

export interface TestDatabase {
  /** What `--db` takes. */
  readonly location: string;
  /** Runs `action` while the database fails every write, as a full disk would. */
  whileFailing<T>(action: () => Promise<T>): Promise<T>;
  drop(): Promise<void>;
}

/** An empty database. No other test code knows which store the suite runs on. */
export async function createDatabase(): Promise<TestDatabase> {
  const directory = await mkdtemp(join(tmpdir(), "berth-test-"));
  const location = join(directory, "berth.db");
  return {
    location,
    whileFailing: (action) => whileFailing(location, action),
    drop: () => rm(directory, { recursive: true, force: true }),
  };
}

async function whileFailing<T>(location: string, action: () => Promise<T>) {
  const db = new Database(location);
  const tables = db
    .prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
    .pluck()
    .all();
  const writes = tables.flatMap((table) => ["INSERT", "UPDATE"].map((verb) => ({ table, verb })));
  for (const { table, verb } of writes) {
    db.exec(
      `CREATE TRIGGER fail_${verb}_${table} BEFORE ${verb} ON ${table} BEGIN SELECT RAISE(ABORT, 'full'); END`,
    );
  }
  try {
    return await action();
  } finally {
    for (const { table, verb } of writes) db.exec(`DROP TRIGGER fail_${verb}_${table}`);
    db.close();
  }
}
