import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import Database from "better-sqlite3";
import { expect, test as base } from "vitest";
import { TABLES } from "../../src/domain/resources.js";
import { MIGRATIONS } from "../../src/store/migrations.js";
import { openSqlite } from "../../src/store/sqlite/sqlite-driver.js";

const open = (file, options = {}) => openSqlite(file, { tables: TABLES, ...options });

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
    (file) => open(file, later("CREATE TABLE future (x)")).close(),
    /run a newer Berth/,
  ],
])("%s is refused untouched", async ([, make, message], { file }) => {
  await make(file);
  const before = contents(file);
  expect(() => open(file)).toThrow(message);
  expect(contents(file)).toEqual(before);
});

test("a new database is its owner's alone, and keeps its id", async ({ file }) => {
  const first = open(file);
  const head = await first.head();
  await first.close();
  expect(statSync(file).mode & 0o777).toBe(0o600);

  const second = open(file, later("CREATE TABLE future (x)"));
  expect(await second.head()).toEqual(head);
  await second.close();
  expect(query(file, "PRAGMA user_version")).toEqual([MIGRATIONS.length + 1]);
});

test("a missing directory is named, with what to do", ({ file }) => {
  expect(() => open(join(file, "deeper.db"))).toThrow(/cannot open the database .*deeper\.db.*check --db/);
});

test("nothing is committed to a file that has been deleted", async ({ file }) => {
  const driver = open(file);
  rmSync(file);
  await expect(driver.lock()).rejects.toThrow(/was deleted or replaced/);
  await driver.close();
});
