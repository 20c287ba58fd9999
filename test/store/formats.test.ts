import { copyFileSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { openStore } from "../../src/control/store.js";
import { TABLES } from "../../src/domain/resources.js";
import { MIGRATIONS } from "../../src/store/migrations.js";
import { startBerth, test } from "../support/berth.js";
import { members } from "../support/capacity.js";
import { STORE } from "../support/database.js";
import { ref, stateOf } from "../support/driver.js";
import { sql } from "../support/postgres.js";
import { recordsOf, restoreInto } from "../support/stored.js";

const FIXTURES = join(import.meta.dirname, "../fixtures");
const VERSIONS = MIGRATIONS.map((_, index) => index + 1);
const ADVICE = "fill any new table in fillEveryTable, then: npm run fixtures";

const pathOf = (version, file) => join(FIXTURES, `format-${version}`, file);
const recorded = (version, store) => JSON.parse(readFileSync(pathOf(version, `${store}.json`), "utf8"));

test("every format version has a fixture, and the newest has a record in every table", () => {
  const present = readdirSync(FIXTURES).filter((name) => name.startsWith("format-"));
  expect(present.sort(), ADVICE).toEqual(VERSIONS.map((version) => `format-${version}`).sort());
  const newest = recorded(MIGRATIONS.length, STORE);
  const unfilled = TABLES.map(({ name }) => name).filter(
    (table) => Object.keys(newest[table] ?? {}).length === 0,
  );
  expect(unfilled, ADVICE).toEqual([]);
});

async function expectWhole(db, expected) {
  await (await openStore(db)).close();
  const found = await recordsOf(db);
  // A later version may add tables and fields, but loses none.
  expect(found).toMatchObject(expected);
  for (const table of Object.keys(expected))
    expect(Object.keys(found[table])).toEqual(Object.keys(expected[table]));

  const berth = await startBerth({ db });
  await berth.checkLedger();
  await berth.agent("fresh", { cpu: "8", memory: "16Gi", features: ["snapshot-streams"] });
  expect(stateOf(await berth.resume("suspended"))).toBe("RUNNING");
  await berth.checkLedger();
  await berth.stop();
}

describe.for(VERSIONS)("format version %i", (version) => {
  test("opens whole from a database", async ({ database: { location } }) => {
    if (STORE === "sqlite") copyFileSync(pathOf(version, "berth.sqlite"), location);
    else await sql(location, readFileSync(pathOf(version, "postgres.sql"), "utf8"));
    await expectWhole(location, recorded(version, STORE));
  });

  test("opens whole from a backup", async ({ database: { location } }) => {
    await restoreInto(location, readFileSync(pathOf(version, "sqlite.backup")));
    await expectWhole(location, recorded(version, "sqlite"));
  });
});

test("a pool of format 1 tells its old members from those of a new template", async ({
  database: { location },
}) => {
  await restoreInto(location, readFileSync(pathOf(1, "sqlite.backup")));
  const berth = await startBerth({ db: location });
  await berth.runnableTemplate("next");
  const request = { warmPool: ref("p"), actorTemplate: ref("next") };
  const templatesOfMembers = async () =>
    (await members(berth)).map(({ actorTemplate }) => actorTemplate!.name);
  expect(await templatesOfMembers()).toEqual(["web"]);
  await berth.client.warmPools.setWarmPoolTemplate(request);
  expect(await templatesOfMembers()).not.toContain("web");
  await berth.checkLedger();
  await berth.stop();
});
