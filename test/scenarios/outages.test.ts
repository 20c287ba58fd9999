import { setTimeout } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";
import { WatchEvent } from "../../src/index.js";
import { startBerth, test } from "../support/berth.js";
import { createDatabase } from "../support/database.js";
import { conditionsOf, names, ref, stateOf } from "../support/driver.js";
import { refusal, tally } from "../support/refusals.js";
import { serve } from "../support/serve.js";
import { bulkyLabels, Watcher } from "../support/watcher.js";

const GRACE_MS = 2500;

/** Each takes the server away for as long as `meanwhile` lasts, and returns the server that there is then. */
const OUTAGES = {
  async paused(server, _, meanwhile) {
    const thaw = server.freeze();
    await meanwhile();
    thaw();
    return server;
  },
  async killed(server, { location }, meanwhile) {
    await server.kill("SIGKILL");
    await meanwhile();
    return startBerth({ db: location, listen: server.grpcAddress, workerGraceMs: GRACE_MS });
  },
  async "without its store"(server, database, meanwhile) {
    await database.whileFailing(meanwhile);
    // A batch that began in the outage would take the next calls with it.
    await expect.poll(async () => (await server.fetch("/readyz")).status).toBe(200);
    return server;
  },
};

async function rideOut(outage: string) {
  const database = await createDatabase();
  onTestFinished(() => database.drop());
  // Only a server that is sent a signal needs a process of its own.
  const before = await (outage === "without its store"
    ? startBerth({ db: database.location, workerGraceMs: GRACE_MS })
    : serve(database.location, ["--worker-grace", `${GRACE_MS}ms`]));
  await before.runnableTemplate();
  const agents = await Promise.all(
    names("w", 8).map((name) => before.agent(name, { labels: { name }, reconnect: true })),
  );
  await Promise.all(names("w", 8).map((name) => before.actor(name, { selector: { name } })));
  // On a loaded machine an agent may miss its heartbeats, and be away for a moment.
  await Promise.all(
    names("w", 8).map((name) => before.control.resumeActor({ actor: ref(name), queueSeconds: 60 })),
  );

  let backAt = 0;
  const server = await OUTAGES[outage](before, database, async () => {
    for (const agent of agents) agent.drop();
    // The length of the outage is the point, so there is no condition to wait for.
    await setTimeout(3 * GRACE_MS);
    backAt = Date.now();
  });
  // An agent whose first try fails tries again by itself.
  const rush = Promise.allSettled(agents.slice(1).map((agent) => agent.attach()));
  await Promise.all([rush, server.worker("amid-the-rush")]);

  const lost = await server.actorIn("w0", "CRASHED");
  // Less a margin for the clock's ticks. A slow machine only makes it later.
  expect(Date.now() - backAt, outage).toBeGreaterThan(0.7 * GRACE_MS);
  expect(conditionsOf(lost), outage).toEqual({ Ready: "FALSE WorkerLost" });
  const { actors } = await server.control.listActors({});
  expect(tally(actors.map(stateOf)), outage).toEqual({ CRASHED: 1, RUNNING: 7 });
  await server.checkLedger();
}

// Side by side in one test, since each is nearly all waiting.
test("three grace periods with the server paused, killed or without its store lose only the absent agent", async () => {
  await Promise.all(Object.keys(OUTAGES).map(rideOut));
}, 120_000);

test("dropped watches leak nothing, and SIGTERM finishes a resume despite a stalled one", async ({
  database,
}) => {
  const server = await serve(database.location);
  const agent = await server.agent("w1", { script: { RUNNING: "hold" } });
  await server.runnableTemplate();
  await server.actor("a1");
  const stalled = new Watcher(server.grpcAddress, "watchWorkers");
  await stalled.through("SYNCED");
  await Promise.all(names("bulky", 60).map((name) => server.worker(name, { labels: bulkyLabels() })));

  const watchesOpen = async () => (await server.metrics()).value("berth_watches_open");
  for (let round = 0; round < 2; round++) {
    const drops = names("", 100).map(async () => {
      const drop = new AbortController();
      const watch = server.client.watch.watchActors({}, { signal: drop.signal })[Symbol.asyncIterator]();
      expect((await watch.next()).value.event).toBe(WatchEvent.PUT);
      return drop;
    });
    const open = await Promise.all(drops);
    expect(await watchesOpen()).toBeGreaterThan(100);
    for (const drop of open) drop.abort();
  }
  await expect.poll(watchesOpen).toBe(1);

  const resumed = server.resume("a1");
  await agent.sandboxOf("a1");
  const exited = server.kill("SIGTERM");
  await expect.poll(() => server.stderr).toContain('"stopping"');
  agent.release();
  expect(stateOf(await resumed)).toBe("RUNNING");
  expect(await refusal(agent.ended)).toMatchObject({ code: "Unavailable", reason: "SHUTTING_DOWN" });
  expect(await exited).toBe(0);
  expect(server.logs.filter(({ level }) => level === "error" || Number(level) >= 50)).toEqual([]);
});
