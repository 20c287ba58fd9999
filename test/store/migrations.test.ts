import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { openStore } from "../../src/control/store.js";
import { MIGRATIONS } from "../../src/store/migrations.js";
import { startBerth, test } from "../support/berth.js";
import { outcome } from "../support/refusals.js";
import { readiness } from "../support/replicas.js";
import { contentsOf, fillEveryTable, restoreInto, withStore } from "../support/stored.js";

const CURRENT = MIGRATIONS.length;
const FUTURE = "CREATE TABLE future (x integer)";

/** Options for a Berth with one more format version. In `sql`, `$` stands for the prefix of Berth's tables. */
function next(sql = FUTURE, retires?) {
  const step = { sqlite: sql.replaceAll("$", ""), postgres: sql.replaceAll("$", "berth_"), retires };
  return { migrations: [...MIGRATIONS, step] };
}

const migrate = async (location, options) => (await openStore(location, options)).close();

/** Gives the database a record in every table. */
async function filled({ location }) {
  await restoreInto(
    location,
    readFileSync(new URL(`../fixtures/format-${CURRENT}/sqlite.backup`, import.meta.url)),
  );
  return contentsOf(location);
}

test("replicas that start together migrate once", async ({ database: { location } }) => {
  const done: number[][] = [];
  const onMigrated = (from, to) => done.push([from, to]);
  for (const options of [{}, next()])
    await Promise.all([1, 2, 3, 4].map(() => migrate(location, { ...options, onMigrated })));
  expect(done).toEqual([
    [0, CURRENT],
    [CURRENT, CURRENT + 1],
  ]);
});

test("a migration that fails says so, and leaves the old version whole", async ({ database }) => {
  const before = await filled(database);
  const failing = next(`${FUTURE}; DELETE FROM $workers; DROP TABLE $actors; SELECT nonsense`);
  await expect(migrate(database.location, failing)).rejects.toThrow(
    new RegExp(`from format version ${CURRENT} to ${CURRENT + 1} failed .*nonsense.*Nothing was changed`),
  );
  expect(await contentsOf(database.location)).toEqual(before);
});

test("a field that the new version cannot represent stops it by name", async ({ database }) => {
  await filled(database);
  // Field 1999 with the value 1, as a version that knew it would have stored it.
  const field = Buffer.from([0xf8, 0x7c, 1]);
  await withStore(database.location, async (driver) => {
    const [row] = await driver.rows("workers", [{ scope: "", name: "w1" }]);
    const lock = await driver.lock();
    const rows = [{ ...row, table: "workers", deleted: false, body: Buffer.concat([row.body, field]) }];
    await lock.commit({ rows, entry: undefined, head: await lock.head() });
    await lock.release();
  });
  const before = await contentsOf(database.location);

  await expect(migrate(database.location, next(FUTURE, { "workers 1999": "rack" }))).rejects.toThrow(
    /^w1 in workers holds the field rack \(1999\).*Nothing was changed/,
  );
  expect(await contentsOf(database.location)).toEqual(before);
});

test("a migration waits for a busy database no longer than it is told", async ({ database }) => {
  const before = await filled(database);
  await database.whileLocked(() =>
    expect(migrate(database.location, { ...next(), timeoutMs: 300 })).rejects.toThrow(
      /within 0\.3 s.*--db-timeout.*Nothing was changed/,
    ),
  );
  expect(await contentsOf(database.location)).toEqual(before);
});

test("a migration keeps every row, and the old server stops writing and will not start again", async ({
  database,
}) => {
  const old = await startBerth({ db: database.location });
  await fillEveryTable(old);
  const { tables, revision } = await contentsOf(database.location);
  await migrate(database.location, next());

  expect(await outcome(old.worker("late"))).toBe("STORE_UNAVAILABLE");
  expect(await readiness(old)).toEqual([503, "NOT_SERVING"]);
  expect(JSON.stringify(old.logs)).toContain("run a newer Berth");
  await expect(old.restart()).rejects.toThrow(`has format version ${CURRENT + 1}`);
  expect(await contentsOf(database.location, next())).toMatchObject({ tables, revision });
});
