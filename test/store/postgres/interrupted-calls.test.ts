// Calls that make more than one commit, with a fault just after the first.
import { expect } from "vitest";
import { startBerth, test } from "../../support/berth.js";
import { claim, createPool, members, readyIs } from "../../support/capacity.js";
import { names, ref } from "../../support/driver.js";
import { COMMIT } from "../../support/proxy.js";
import { outcome } from "../../support/refusals.js";
import { proxyTo } from "../../support/replicas.js";

test("a ticket whose commit landed unacknowledged is taken back", async ({ database }) => {
  const proxy = await proxyTo(database);
  const berth = await startBerth({ db: proxy.reroute(database.location) });
  await berth.template();
  await berth.actor("a1");

  void proxy.after(["Waiting", COMMIT], "cut");
  const call = berth.control.resumeActor({ actor: ref("a1"), queueSeconds: 600 });
  expect(await outcome(call)).toBe("STORE_UNAVAILABLE");
  // Created, queued, and taken out of the queue.
  await expect.poll(async () => (await berth.getActor("a1")).metadata!.version).toBe(3n);
  await readyIs(berth, "a1", "FALSE Suspended");
  await berth.checkLedger();
});

test("a cold claim that cannot go on to wait does not say that nothing was changed", async ({ database }) => {
  const writeQueueMax = 8;
  const proxy = await proxyTo(database);
  const berth = await startBerth({ db: proxy.reroute(database.location), writeQueueMax });
  await berth.agent("w1");
  await berth.runnableTemplate();
  await createPool(berth, 1);
  await berth.client.warmPools.scaleWarmPool({ warmPool: ref("p"), size: 0 });
  await expect.poll(() => members(berth)).toEqual([]);

  const committing = proxy.after(["INSERT INTO berth_claims", COMMIT], "stall");
  const claimed = outcome(claim(berth, "c1"));
  await committing;
  const others = names("other", writeQueueMax + 1).map((name) => outcome(berth.worker(name)));
  expect(await Promise.race(others)).toBe("OVERLOADED");
  proxy.resume();
  expect(await claimed).toBe("STILL_IN_FLIGHT");
  await Promise.all(others);
  await berth.checkLedger();
});
