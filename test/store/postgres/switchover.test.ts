import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { openStore } from "../../../src/control/store.js";
import { createAtespace } from "../../../src/domain/atespaces/atespaces.js";
import { runCli } from "../../cli/run-cli.js";
import { startBerth } from "../../support/berth.js";
import { type PostgresPair, startPostgresPair } from "../../support/postgres-pair.js";
import { sql } from "../../support/postgres.js";
import { outcome } from "../../support/refusals.js";
import { readiness } from "../../support/replicas.js";
import { outcomes, populate, test } from "../support.js";

let pair: PostgresPair;
let schemas = 0;
beforeAll(async () => void (pair = await startPostgresPair()));
afterAll(() => pair.remove());

/** The query string for a schema of the test's own. */
async function newSchema() {
  const schema = `test_${schemas++}`;
  await sql(pair.primary.url, `CREATE SCHEMA ${schema}`);
  return `?options=-csearch_path%3D${schema}`;
}

const standbyFirst = () =>
  `postgres://berth@127.0.0.1:${pair.standby.port},127.0.0.1:${pair.primary.port}/postgres`;

test("replicas follow a switchover, by a late address or a list of hosts, and their bookmarks hold", async () => {
  const schema = await newSchema();
  const late = await startBerth({ db: pair.url + schema });
  const listed = await startBerth({ db: standbyFirst() + schema });
  const before = await late.worker("before");
  const storeId = () => sql(pair.primary.url + schema, "SELECT store_id FROM berth_head");
  const idBefore = await storeId();

  await pair.swap();
  await expect.poll(() => outcome(listed.worker("meanwhile"))).toBe("OK");
  // The standby could answer this, but perhaps without a write that was acknowledged.
  expect(await outcome(late.getWorker("before"))).toBe("STORE_UNAVAILABLE");
  expect(await readiness(late)).toEqual([503, "NOT_SERVING"]);

  pair.moveAddress();
  await expect.poll(() => readiness(late)).toEqual([200, "SERVING"]);
  expect(await late.getWorker("before")).toEqual(before);
  expect(await outcome(late.worker("meanwhile"))).toBe("ALREADY_EXISTS");
  // Bookmarks bear the id.
  expect(await storeId()).toEqual(idBefore);
});

test("a server that is made read-only with no restart is left, by readers too", async () => {
  const driver = await openStore(pair.url + (await newSchema()));
  onTestFinished(() => driver.close());
  await (await driver.lock()).release();
  await driver.head();

  await sql(pair.url, "ALTER SYSTEM SET default_transaction_read_only = on");
  onTestFinished(async () => {
    await sql(pair.url, "ALTER SYSTEM RESET default_transaction_read_only");
    await sql(pair.url, "SELECT pg_reload_conf()");
    await expect
      .poll(() => sql(pair.url, "SHOW transaction_read_only"))
      .toEqual([{ transaction_read_only: "off" }]);
  });
  await sql(pair.url, "SELECT pg_reload_conf()");
  const tryLock = () =>
    driver.lock().then(
      (lock) => lock.release(),
      ({ code }) => code,
    );
  await expect.poll(tryLock).toBe("25006");
  await expect(driver.head()).rejects.toThrow("the server is read-only");
});

test("a backup may be taken from a standby, and target_session_attrs chooses the server", async () => {
  const schema = await newSchema();
  await runCli(["store", "migrate", "--db", pair.url + schema]);
  const open = (url, attrs = "any") =>
    openStore(`${url}${schema}&target_session_attrs=${attrs}`, { asIs: true, timeoutMs: 400 }).then(
      (driver) => driver.head().then(() => driver.close()),
      ({ message }) => message,
    );
  await expect.poll(() => open(pair.standby.url)).toBeUndefined();
  expect(await open(pair.standby.url, "primary")).toContain("the server is a standby");
  expect(await open(pair.primary.url, "standby")).toContain("does not meet target_session_attrs=standby");
  await expect.poll(() => open(standbyFirst(), "read-write")).toBeUndefined();
});

test("a commit that waits for a synchronous standby is not ended, and nobody sees it meanwhile", async () => {
  const db = pair.url + (await newSchema());
  const [holder, waiter] = [await openStore(db), await openStore(db)];
  onTestFinished(() => holder.close().then(() => waiter.close()));
  async function requireStandby(name) {
    await sql(db, `ALTER SYSTEM SET synchronous_standby_names = '${name}'`);
    await sql(db, "SELECT pg_reload_conf()");
  }
  await requireStandby("absent");
  // The setting is in force once some other commit waits.
  const waitingCommits = () => sql(db, "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
  const probe = () =>
    void sql(db, "SELECT pg_logical_emit_message(true, 'probe', '')").catch(() => undefined);
  await expect.poll(() => (probe(), waitingCommits()), { interval: 200 }).not.toEqual([]);

  const lock = await holder.lock();
  const head = await lock.head();
  const committed = lock.commit({ rows: [], entry: undefined, head: { ...head, revision: 7 } });
  const next = waiter.lock();
  // Longer than a frozen holder is given, and than any other query may take.
  const waited = `SELECT FROM pg_stat_activity WHERE wait_event = 'advisory' AND query_start < now() - interval '6 s'`;
  await expect.poll(() => sql(db, waited), { interval: 250 }).toHaveLength(1);
  expect(await waiter.head()).toEqual(head);

  await requireStandby("");
  await committed;
  await lock.release();
  expect(await (await next).head()).toMatchObject({ revision: 7 });
  await (await next).release();
});

test("a promoted standby that lacks commits makes every replica reload, even once it has as many", async ({
  open,
}) => {
  const lossy = await startPostgresPair();
  onTestFinished(() => lossy.remove());
  const lost: number[] = [];
  const ahead = await open({
    store: { location: lossy.url, onCommitsLost: (revision) => lost.push(revision) },
  });
  const behind = await open({ store: { location: lossy.url } });
  await behind.run(populate());
  await expect
    .poll(() => sql(lossy.standby.url, "SELECT revision::float8 FROM berth_head").catch(() => []))
    .toEqual([{ revision: behind.writer.revision }]);

  await lossy.standby.promote();
  await ahead.run((ledger) => void createAtespace(ledger, "lost"));
  const seen = ahead.writer.head;
  await lossy.primary.stop("immediate");
  lossy.address.targetPort = lossy.standby.port;
  const create = (replica, name) => outcomes([replica.run((ledger) => void createAtespace(ledger, name))]);
  await expect.poll(() => create(behind, "kept")).toEqual(["ok"]);
  expect(behind.writer.head).toEqual(seen);

  await expect.poll(() => create(ahead, "kept")).toEqual(["ALREADY_EXISTS"]);
  expect(await create(ahead, "lost")).toEqual(["ok"]);
  expect(await create(behind, "lost")).toEqual(["ALREADY_EXISTS"]);
  expect(behind.writer.head.storeId).not.toBe(seen.storeId);
  expect(lost).toEqual([seen.revision]);
  expect(await ahead.discrepancies()).toEqual([]);
});

test("a database whose tables are all published takes writes", async () => {
  await sql(pair.url, "CREATE DATABASE published");
  const db = pair.url.replace(/postgres$/, "published");
  await sql(db, "CREATE PUBLICATION everything FOR ALL TABLES");
  expect(await outcome((await startBerth({ db })).worker("w1"))).toBe("OK");
  // PostgreSQL checks a statement's table even if no row matches.
  for (const { tablename } of await sql(db, "SELECT tablename FROM pg_publication_tables"))
    await sql(db, `DELETE FROM ${tablename} WHERE false`);
});
