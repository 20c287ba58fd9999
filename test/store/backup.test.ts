import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { expect } from "vitest";
import { decodeFrames, frameEncoder } from "../../src/store/backup/frames.js";
import { MIGRATIONS } from "../../src/store/migrations.js";
import { startBerth, test } from "../support/berth.js";
import { names } from "../support/driver.js";
import { refusal } from "../support/refusals.js";
import { anotherDatabase, backupOf, contentsOf, fillEveryTable, restoreInto } from "../support/stored.js";
import { Watcher } from "../support/watcher.js";

const BACKUP = readFileSync(
  join(import.meta.dirname, `../fixtures/format-${MIGRATIONS.length}/sqlite.backup`),
);

async function framesOf(bytes) {
  const frames = [];
  for await (const frame of decodeFrames(Readable.from([bytes]))) frames.push(frame);
  return frames;
}

/** The backup with its frames changed, and its digests right. */
async function rewritten(change) {
  const frames = await framesOf(BACKUP);
  const page = (table) => frames.find(({ value }) => value.table === table).value;
  change({ header: frames[0].value, page, trailer: frames.at(-1).value });
  return Buffer.concat(frames.map(frameEncoder()));
}

const flipped = (at) => BACKUP.map((byte, index) => (index === at ? byte ^ 1 : byte));

test("a backup holds one moment, though the server writes between its parts", async ({ berth, database }) => {
  await fillEveryTable(berth);
  await berth.template("plain");
  await berth.registeredWorker("roomy", { actors: 100 });
  const { tables, revision } = await contentsOf(database.location);

  const late = names("late", 100);
  const backup = await backupOf(database.location, () =>
    berth.runningActor(late.pop(), { template: "plain" }),
  );
  expect(late.length).toBeLessThan(90);
  const copy = await anotherDatabase();
  expect(await restoreInto(copy, backup)).toMatchObject({ totalDiscrepancies: 0n });
  expect(await contentsOf(copy)).toMatchObject({ revision });
  expect((await contentsOf(copy)).tables).toEqual(tables);
});

test("a bookmark from before a restore is refused, and a new watch works", async ({ berth, database }) => {
  await berth.worker("w1");
  const before = new Watcher(berth.grpcAddress, "watchWorkers");
  await before.through("SYNCED");
  const db = await anotherDatabase();
  await restoreInto(db, await backupOf(database.location));

  const restored = await startBerth({ db });
  const stale = new Watcher(restored.grpcAddress, "watchWorkers", { bookmark: before.bookmark });
  expect((await refusal(stale.next())).message).toContain("is from another store");
  const fresh = new Watcher(restored.grpcAddress, "watchWorkers");
  expect(await fresh.through("SYNCED")).toEqual(["PUT w1 v1", "SYNCED"]);
  await restored.worker("w2");
  expect((await fresh.next()).line).toBe("PUT w2 v1");
});

test("a destination that holds data is refused, and goes on serving", async ({ berth, database }) => {
  await berth.worker("mine");
  await berth.withoutWrites(() =>
    expect(restoreInto(database.location, BACKUP)).rejects.toThrow("holds data already"),
  );
  await berth.worker("also-mine");
  expect(await berth.checkLedger()).toMatchObject({ workers: 2n, actors: 0n });
});

test("a bad backup is refused for its fault, and leaves the destination fit for a good one", async ({
  database: { location },
}) => {
  const unknownField = Buffer.from([0xf8, 0x7c, 1]);
  for (const [message, backup] of [
    ["not a Berth backup", Buffer.alloc(0)],
    ["not a Berth backup", Buffer.from("SQLite format 3\0")],
    ["cut short", BACKUP.subarray(0, BACKUP.length / 2)],
    ["cut short", BACKUP.subarray(0, -1)],
    ["damaged", flipped(BACKUP.length - 1)],
    ["damaged", flipped(BACKUP.lastIndexOf("resuming"))],
    ["followed by other data", Buffer.concat([BACKUP, BACKUP])],
    ["run a newer Berth", await rewritten(({ header }) => header.formatVersion++)],
    ["the table future", await rewritten(({ page }) => (page("timers").table = "future"))],
    ["but the backup counts", await rewritten(({ page }) => page("actors").rows.pop())],
    [
      "w1 in workers holds the field 1999",
      await rewritten(({ page }) => {
        const row = page("workers").rows.find(({ name }) => name === "w1");
        row.body = Buffer.concat([row.body, unknownField]);
      }),
    ],
    [
      "fails a check that the backup passed",
      await rewritten(({ page, trailer }) => {
        page("assignments").rows.pop();
        trailer.rowsByTable.assignments--;
      }),
    ],
  ]) {
    await expect(restoreInto(location, backup), message).rejects.toThrow(message);
  }
  const { revision, tables } = await contentsOf(location);
  expect([revision, Object.values(tables).flatMap(Object.keys)]).toEqual([0, []]);

  await restoreInto(location, BACKUP);
  expect((await backupOf(location)).equals(BACKUP)).toBe(true);
});

test("no cut and no changed bit goes unnoticed", async () => {
  const frames = await framesOf(BACKUP);
  const small = Buffer.concat([frames[0], frames[1], frames.at(-1)].map(frameEncoder()));
  expect(await framesOf(small)).toHaveLength(3);
  for (let at = 0; at < small.length; at++) {
    const changed = small.map((byte, index) => (index === at ? byte ^ (1 << (at % 8)) : byte));
    await expect(framesOf(changed)).rejects.toThrow(/damaged|cut short|not a Berth backup/);
    await expect(framesOf(small.subarray(0, at))).rejects.toThrow(/cut short|not a Berth backup/);
  }
});
