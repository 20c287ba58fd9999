import { expect, onTestFinished } from "vitest";
import { openStore } from "../../../src/control/store.js";
import { TABLES } from "../../../src/domain/resources.js";
import { STRIDE } from "../../../src/store/scan.js";
import { test } from "../../support/berth.js";
import { sql } from "../../support/postgres.js";
import { proxyTo } from "../../support/replicas.js";

test("a frozen holder is ended and can commit nothing, whatever language the server speaks", async ({
  database,
}) => {
  const proxy = await proxyTo(database);
  // An error's severity is translated. A word of the same length keeps the message's framing.
  proxy.rewrite = (bytes) => Buffer.from(bytes.toString("latin1").replace("SERROR\0", "SHATAA\0"), "latin1");
  const frozen = await openStore(database.location);
  const waiter = await openStore(proxy.reroute(database.location));
  onTestFinished(() => frozen.close().then(() => waiter.close()));

  const stale = await frozen.lock();
  const head = await stale.head();
  await (await waiter.lock()).release();
  await expect(
    stale.commit({ rows: [], entry: undefined, head: { ...head, revision: 7 } }),
  ).rejects.toThrow();
  await stale.release();
  expect(await frozen.head()).toEqual(head);
});

async function openReplica(location) {
  const driver = await openStore(location);
  onTestFinished(() => driver.close());
  return driver;
}

/** The backends that have queued for this schema's lock for at least so long. */
const waiters = ({ location }, interval = "0 s") =>
  sql(
    location,
    `SELECT FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE objid = 'berth_head'::regclass AND NOT granted AND query_start <= now() - interval '${interval}'`,
  );

test("a holder that keeps sending queries is not ended, and waiters then go in order of arrival", async ({
  database,
}) => {
  const holder = await openReplica(database.location);
  const lock = await holder.lock();
  const head = await lock.head();
  const order: string[] = [];
  async function takeTurn(driver, name) {
    const own = await driver.lock();
    order.push(name);
    await own.commit({ rows: [], entry: undefined, head });
    await own.release();
  }
  const progressAnd = (interval?) => lock.log(0, STRIDE).then(() => waiters(database, interval));
  const turns: Promise<void>[] = [];
  for (const name of ["first", "second", "third"]) {
    turns.push(takeTurn(await openReplica(database.location), name));
    await expect.poll(progressAnd).toHaveLength(turns.length);
  }
  await expect.poll(() => progressAnd("3 s"), { interval: 200 }).not.toEqual([]);

  await lock.commit({ rows: [], entry: undefined, head });
  await lock.release();
  await Promise.all([...turns, takeTurn(holder, "holder again")]);
  expect(order).toEqual(["first", "second", "third", "holder again"]);
});

test("a large batch that is slow on its way is not taken for frozen", async ({ database }) => {
  const proxy = await proxyTo(database);
  const holder = await openReplica(proxy.reroute(database.location));
  const waiter = await openReplica(database.location);
  async function commitLarge(revision) {
    const lock = await holder.lock();
    const entry = { revision, body: new Uint8Array(4 * 1024 * 1024) };
    await lock.commit({ rows: [], entry, head: { ...(await lock.head()), revision } });
    await lock.release();
  }
  await commitLarge(1);

  const stalled = proxy.after(["FOR UPDATE", "INSERT INTO berth_changes"], "stall");
  const committed = commitLarge(2);
  await stalled;
  const next = waiter.lock();
  await expect.poll(() => waiters(database, "2.7 s"), { interval: 100 }).toHaveLength(1);
  proxy.resume();
  await committed;
  await (await next).release();
});

test("the lock with its reads takes one round trip, and a commit another", async ({ database }) => {
  const proxy = await proxyTo(database);
  const driver = await openReplica(proxy.reroute(database.location));
  await (await driver.lock()).release();
  // The stall begins with the first write that the replica makes, so it has had no answer to anything.
  const lastQuery = async () =>
    (
      await sql(
        database.location,
        "SELECT query FROM pg_stat_activity WHERE application_name = 'berth writer' AND datname = current_database()",
      )
    )[0].query;

  void proxy.after("FOR UPDATE", "stall");
  const locking = driver.lock({
    alongside: async (reader) => void (await reader.rows("actors", [{ scope: "a", name: "b" }])),
  });
  await expect.poll(lastQuery).toContain("JOIN berth_actors");
  proxy.resume();
  const lock = await locking;

  const body = new Uint8Array(100);
  const rows = TABLES.map(({ name: table }) => ({ table, scope: "", name: "row", body, deleted: false }));
  void proxy.after("INSERT INTO berth_changes", "stall");
  const committing = lock.commit({
    rows,
    entry: { revision: 1, body },
    head: { ...(await lock.head()), revision: 1 },
  });
  await expect.poll(lastQuery).toBe("COMMIT");
  proxy.resume();
  await committing;
  await lock.release();
});
