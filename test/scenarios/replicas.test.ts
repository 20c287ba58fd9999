import { expect } from "vitest";
import { startBerth, test } from "../support/berth.js";
import { hostOf, names, stateOf } from "../support/driver.js";
import { sql } from "../support/postgres.js";
import { COMMIT } from "../support/proxy.js";
import { outcome, refusal, tally } from "../support/refusals.js";
import { proxyTo, readiness } from "../support/replicas.js";
import { serve } from "../support/serve.js";
import { Watcher } from "../support/watcher.js";

test("101 resumes at once over two replicas fill 100 one-slot workers, and one is refused", async ({
  berth: a,
  database,
}) => {
  const b = await startBerth({ db: database.location });
  const via = (index) => (index % 2 ? a : b);
  await a.template();
  await Promise.all(names("w", 100).map((name, index) => via(index).registeredWorker(name, { actors: 1 })));
  await Promise.all(names("a", 101).map((name, index) => via(index + 1).actor(name)));

  const outcomes = await Promise.all(names("a", 101).map((name, index) => outcome(via(index).resume(name))));
  expect(tally(outcomes)).toEqual({ OK: 100, FLEET_FULL: 1 });
  const { actors } = await b.control.listActors({ pageSize: 200 });
  expect(new Set(actors.map(hostOf).filter(Boolean)).size).toBe(100);
  expect(await b.checkLedger()).toMatchObject({ assignments: 100n });
});

test("a resume on one replica reaches an agent on a second and a watch on a third", async ({
  berth: a,
  database,
}) => {
  const [b, c] = await Promise.all([1, 2].map(() => startBerth({ db: database.location })));
  const agent = await b.agent("w1", { script: { RUNNING: "hold" } });
  await a.runnableTemplate();
  await a.actor("a1");
  const watcher = new Watcher(c.grpcAddress, "watchActors");
  await watcher.through("SYNCED");

  const resumed = a.resume("a1");
  await agent.sandboxOf("a1");
  expect(stateOf((await watcher.next()).record)).toBe("RESUMING");
  agent.release();
  expect(stateOf(await resumed)).toBe("RUNNING");
  expect((await watcher.next()).record).toEqual(await resumed);
});

test("a replica whose link stalls turns unready, never uses a drained worker, and then replays in order", async ({
  berth: a,
  database,
}) => {
  const proxy = await proxyTo(database);
  const b = await startBerth({ db: proxy.reroute(database.location) });
  await a.template();
  await Promise.all([a.registeredWorker("w1"), a.actor("a1")]);
  const [onA, onB] = [a, b].map(({ grpcAddress }) => new Watcher(grpcAddress, "watchWorkers"));
  await Promise.all([onA.through("SYNCED"), onB.through("SYNCED")]);
  expect(await readiness(b)).toEqual([200, "SERVING"]);

  proxy.stall();
  await a.control.drainWorker({ worker: { name: "w1" } });
  const resumed = outcome(b.resume("a1"));
  for (const name of ["x", "y", "z"]) await a.worker(name);
  await expect.poll(() => readiness(b)).toEqual([503, "NOT_SERVING"]);
  expect(await resumed).toBe("STORE_UNAVAILABLE");
  expect(await readiness(a)).toEqual([200, "SERVING"]);

  proxy.resume();
  await expect.poll(() => readiness(b)).toEqual([200, "SERVING"]);
  expect(await outcome(b.resume("a1"))).toBe("NO_MATCHING_WORKER");
  const lines = await onB.through("PUT z");
  expect(lines).toEqual(["PUT w1 v3", "PUT x v1", "PUT y v1", "PUT z v1"]);
  expect(await onA.through("PUT z")).toEqual(lines);
  expect(await a.assignments("w1")).toEqual([]);
});

test("a link cut just after COMMIT gives UNAVAILABLE, and the slot is not sold again", async ({
  berth: a,
  database,
}) => {
  const proxy = await proxyTo(database);
  const b = await startBerth({ db: proxy.reroute(database.location) });
  await a.template();
  await Promise.all([a.registeredWorker("w1", { actors: 1 }), a.actor("a1"), a.actor("a2")]);

  // Armed by the resume's own write, so that the COMMIT is not a lease renewal's.
  void proxy.after(["berth_assignments SELECT", COMMIT], "cut");
  expect(await refusal(b.resume("a1"))).toMatchObject({ code: "Unavailable", reason: "STORE_UNAVAILABLE" });
  await a.actorIn("a1", "RUNNING");
  expect(await outcome(b.resume("a2"))).toBe("FLEET_FULL");
});

test("a replica frozen or killed while it holds the write lock holds nobody up for good, and evicts nothing", async ({
  berth: a,
  database,
}) => {
  // Shorter than the wait for a frozen holder, so an actor would crash if that wait counted.
  await a.restart({ workerGraceMs: 2000 });
  const proxy = await proxyTo(database);
  const b = await serve(proxy.reroute(database.location), ["--worker-grace", "2s"]);
  await a.agent("w1", { reconnect: true });
  await a.runnableTemplate();
  const running = await a.runningActor("a1");

  async function catchHoldingTheLock() {
    await proxy.after("FOR UPDATE", "stall");
    const holder = `SELECT FROM berth_head, pg_stat_activity WHERE backend_xid = berth_head.xmax
      AND state = 'idle in transaction' AND state_change < now() - interval '100 ms'`;
    await expect.poll(() => sql(database.location, holder)).toHaveLength(1);
  }

  await catchHoldingTheLock();
  const thaw = b.freeze();
  proxy.resume();
  await a.worker("while-frozen");
  thaw();
  await expect.poll(() => b.stderr).toContain("the store is working again");
  expect(await outcome(b.worker("while-frozen"))).toBe("ALREADY_EXISTS");

  await catchHoldingTheLock();
  await b.kill("SIGKILL");
  proxy.resume();
  await a.worker("after-the-kill");
  expect(await a.getActor("a1")).toEqual(running);
  expect(a.logs.filter(({ msg }) => msg === "the store is failing" || msg === "worker lost")).toEqual([]);
});
