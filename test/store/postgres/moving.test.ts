import { spawn } from "node:child_process";
import { once } from "node:events";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { openStore } from "../../../src/control/store.js";
import { startBerth, test } from "../../support/berth.js";
import { names } from "../../support/driver.js";
import { sql } from "../../support/postgres.js";
import { MAIN } from "../../support/serve.js";
import { anotherDatabase, backupOf, contentsOf, fillEveryTable, restoreInto } from "../../support/stored.js";

function store(args, stdin = "ignore") {
  const child = spawn(process.execPath, [MAIN, "store", ...args], { stdio: [stdin, "pipe", "pipe"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  return { child, ended: Promise.all([once(child, "exit").then(([code]) => code), text(child.stderr)]) };
}

test("a backup piped into a restore moves SQLite to PostgreSQL, and one comes back with the same rows", async ({
  database,
}) => {
  const [first, last] = [await anotherDatabase("sqlite"), await anotherDatabase("sqlite")];
  const source = await startBerth({ db: first });
  await fillEveryTable(source);
  // More than a page of rows, with names that a language's collation would order differently.
  const many = [...names("a-", 550), ...names("a", 550)];
  await Promise.all(many.map((name) => source.actor(name)));
  await source.stop();
  const original = await contentsOf(first);

  const restore = store(["restore", "-", "--db", database.location], "pipe");
  const backup = store(["backup", "-", "--db", first]);
  backup.child.stdout.pipe(restore.child.stdin);
  const sound = [0, expect.stringContaining("the ledger is sound")];
  expect(await Promise.all([backup.ended, restore.ended])).toEqual([sound, sound]);
  expect(await contentsOf(database.location)).toEqual(original);

  const back = await backupOf(database.location);
  expect(back.equals(await backupOf(first))).toBe(true);
  await restoreInto(last, back);
  expect(await contentsOf(last)).toEqual(original);
});

test("a slow restore is not taken for a frozen replica by one that starts meanwhile", async ({
  berth,
  database,
}) => {
  await berth.worker("w1");
  const backup = await backupOf(database.location);
  const db = await anotherDatabase();
  const waiter = await openStore(db);
  onTestFinished(() => waiter.close());

  const input = new PassThrough();
  input.write(backup.subarray(0, -1));
  const restored = restoreInto(db, input).catch((error) => error);
  const holder = "SELECT FROM berth_head, pg_stat_activity WHERE backend_xid = berth_head.xmax";
  await expect.poll(() => sql(db, holder)).toHaveLength(1);

  const locked = waiter.lock();
  // Longer than a frozen holder is given.
  const waited = `SELECT FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE objid = 'berth_head'::regclass AND NOT granted AND query_start < now() - interval '3 s'`;
  await expect.poll(() => sql(db, waited), { interval: 250 }).toHaveLength(1);

  input.end(backup.subarray(-1));
  expect(await restored).toMatchObject({ workers: 1n });
  await (await locked).release();
});
