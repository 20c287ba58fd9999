import { expect } from "vitest";
import { test } from "../support/berth.js";
import { BRISK, claim, createPool, enqueue, poolWith } from "../support/capacity.js";
import { type Driver, names } from "../support/driver.js";
import { setQuota } from "../support/quotas.js";
import { outcome } from "../support/refusals.js";

const unmet =
  (berth: Driver, source?: string, resource = "slots") =>
  async () =>
    (await berth.metrics()).value("berth_unmet_demand", {
      ate_sandbox_class: "gvisor",
      resource,
      ...(source && { source }),
    });

async function fullFleet(berth: Driver, actors: number) {
  await berth.registeredWorker("w1", { actors: 1, cpu: "8", memory: "8Gi" });
  await berth.template("web", { cpu: "500m", memory: "1Gi" });
  await berth.runningActor("first");
  for (const name of names("a", actors)) await berth.actor(name);
}

test("a refused actor counts once however often it asks, until it is queued or placed", async ({ berth }) => {
  await fullFleet(berth, 2);
  expect(await unmet(berth)()).toBe(0);
  for (const name of ["a0", "a0", "a0", "a1"]) expect(await outcome(berth.resume(name))).toBe("FLEET_FULL");
  await expect.poll(unmet(berth, "refused")).toBe(2);
  expect([await unmet(berth, "refused", "cpu")(), await unmet(berth, "refused", "memory")()]).toEqual([
    1,
    2 ** 31,
  ]);

  const { placed } = await enqueue(berth, "a0");
  await expect
    .poll(async () => (await berth.client.survey.summarizeFleet({})).unmetDemand)
    .toMatchObject([
      { sandboxClass: "gvisor", source: "queued", amounts: { slots: 1, cpuCores: 0.5 } },
      { sandboxClass: "gvisor", source: "refused", amounts: { slots: 1 } },
    ]);
  await berth.registeredWorker("w2", { cpu: "8", memory: "8Gi" });
  await Promise.all([placed, berth.resume("a1")]);
  await expect.poll(unmet(berth)).toBe(0);
});

test("a refusal is forgotten if its caller does not come back, and a class with no worker has them too", async ({
  berth,
}) => {
  await berth.restart({ workerGraceMs: 2000 });
  await berth.template();
  expect(await outcome(berth.runningActor("a"))).toBe("NO_MATCHING_WORKER");
  await expect.poll(unmet(berth)).toBe(1);
  await expect.poll(unmet(berth)).toBe(0);
});

test("a warm pool that cannot fill counts, as does each claim that it refuses", async ({ berth }) => {
  await fullFleet(berth, 0);
  await createPool(berth, 3);
  await expect.poll(unmet(berth, "warm_pool")).toBe(3);
  for (const id of ["x", "x", "y"]) expect(await outcome(claim(berth, id))).toBe("FLEET_FULL");
  await expect.poll(unmet(berth, "refused")).toBe(2);
  await berth.registeredWorker("w2", { cpu: "8", memory: "8Gi" });
  await expect.poll(unmet(berth)).toBe(0);
});

test("only as much counts as the quota would let in", async ({ berth }) => {
  await berth.restart(BRISK);
  await fullFleet(berth, 4);
  await setQuota(berth, "default", { running: 3 });
  for (const name of names("a", 4)) await enqueue(berth, name);
  expect(await unmet(berth, "queued")()).toBe(2);
  await setQuota(berth, "default", { running: 1 });
  await createPool(berth, 3);
  await poolWith(berth, { Filled: "FALSE QuotaExceeded" });
  expect(await unmet(berth)()).toBe(0);
});

test("an actor that can resume only on the worker where it is paused does not count", async ({ berth }) => {
  await berth.agent("w1", { actors: 1 });
  await berth.runnableTemplate();
  await berth.runningActor("paused");
  await berth.pause("paused");
  await berth.runningActor("other");
  await enqueue(berth, "paused");
  expect(await unmet(berth, "queued")()).toBe(0);
});
