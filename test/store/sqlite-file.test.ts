import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import Database from "better-sqlite3";
import { test as base, expect } from "vitest";
import { MIGRATIONS } from "../../src/store/migrations.js";
import { openSqlite } from "../../src/store/sqlite/sqlite-driver.js";

const test = base.extend<{ file: string }>({
  file: async ({ task }, use) => {
    const directory = mkdtempSync(join(tmpdir(), `berth-${task.id}-`));
    await use(join(directory, "berth.db"));
    rmSync(directory, { recursive: true });
  },
});

const later = (sql) => ({ migrations: [...MIGRATIONS, { sqlite: sql, postgres: sql }] });
const contents = (file) =>
  readdirSync(dirname(file)).map((name) => [name, readFileSync(join(dirname(file), name), "base64")]);

function query(file, sql) {
  const database = new Database(file);
  try {
    return database.prepare(sql).pluck().all();
  } finally {
    database.close();
  }
}

test.for([
  ["a text file", (file) => writeFileSync(file, "notes"), /not a Berth database/],
  [
    "another program's database",
    (file) => new Database(file).exec("PRAGMA journal_mode = WAL; CREATE TABLE theirs (x)").close(),
    /not a Berth database/,
  ],
  [
    "a newer Berth's database",
    (file) => openSqlite(file, later("CREATE TABLE future (x)")).close(),
    /run a newer Berth/,
  ],
])("%s is refused untouched", async ([, make, message], { file }) => {
  await make(file);
  const before = contents(file);
  expect(() => openSqlite(file)).toThrow(message);
  expect(contents(file)).toEqual(before);
});

test("a new database is its owner's alone, and keeps its id", async ({ file }) => {
  const first = openSqlite(file);
  const head = await first.head();
  await first.close();
  expect(statSync(file).mode & 0o777).toBe(0o600);

  const second = openSqlite(file, later("CREATE TABLE future (x)"));
  expect(await second.head()).toEqual(head);
  await second.close();
  expect(query(file, "PRAGMA user_version")).toEqual([MIGRATIONS.length + 1]);
});

test("a missing directory is named, with what to do", ({ file }) => {
  expect(() => openSqlite(join(file, "deeper.db"))).toThrow(
    /cannot open the database .*deeper\.db.*check --db/,
  );
});

test("nothing is committed to a file that has been deleted", async ({ file }) => {
  const driver = openSqlite(file);
  rmSync(file);
  await expect(driver.lock()).rejects.toThrow(/was deleted or replaced/);
  await driver.close();
});
