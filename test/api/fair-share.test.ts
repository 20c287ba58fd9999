import { expect } from "vitest";
import { type Berth, test as base } from "../support/berth.js";
import { createPool, enqueue, members, poolWith, readyIs } from "../support/capacity.js";
import { conditionsOf, names, ref, resources, stateOf } from "../support/driver.js";
import { setQuota } from "../support/quotas.js";
import { outcome } from "../support/refusals.js";

const test = base.extend({ config: { fairShare: true } });

/** The order in which these are served, as one slot is freed again and again. */
async function servingOrder(berth: Berth, paths: string[]) {
  await berth.registeredWorker("w1", { actors: 1 });
  await berth.template();
  for (const name of ["b", "c"]) await berth.atespace(name);
  await berth.runningActor("first");
  for (const path of paths) await berth.actor(path).then(() => enqueue(berth, path));
  const served = ["first"];
  while (served.length <= paths.length) {
    await berth.suspend(served.at(-1)!);
    const [{ actor }] = await berth.assignments("w1");
    served.push(`${actor!.atespace}/${actor!.name}`);
  }
  return served.slice(1).map((path) => path.replace("default/", ""));
}

const ARRIVALS = [...names("a", 4), "b/b0", "b/b1", "c/c0"];

test("tenants that wait take turns", async ({ berth }) => {
  expect(await servingOrder(berth, ARRIVALS)).toEqual(["a0", "b/b0", "c/c0", "a1", "b/b1", "a2", "a3"]);
});

test("without fair shares the oldest is first, and a member keeps its place", async ({ berth }) => {
  await berth.restart({ fairShare: false });
  expect(await servingOrder(berth, ARRIVALS)).toEqual(ARRIVALS);
  await berth.suspend("c/c0");
  await createPool(berth, 1);
  await poolWith(berth, { ready: 1 });
  expect(await outcome(berth.resume("a0"))).toBe("FLEET_FULL");
});

test("a resume takes the place of a member of its own atespace, once that has stopped", async ({ berth }) => {
  const agent = await berth.agent("w1", { actors: 2 });
  await berth.runnableTemplate();
  await berth.atespace("team");
  await createPool(berth, 2);
  await poolWith(berth, { ready: 2 });
  expect(await outcome(berth.runningActor("team/b1"))).toBe("FLEET_FULL");
  await enqueue(berth, "team/b1");

  agent.script.STOPPED = "hold";
  await berth.actor("a1");
  const [resumed, joined] = [berth.resume("a1"), berth.resume("a1")];
  await readyIs(berth, "a1", "FALSE Waiting");
  expect((await members(berth)).map(stateOf).sort()).toEqual(["DELETING", "RUNNING"]);
  agent.release();
  expect([stateOf(await resumed), stateOf(await joined)]).toEqual(["RUNNING", "RUNNING"]);
  await poolWith(berth, { ready: 1, Filled: "FALSE FleetFull" });
  await readyIs(berth, "team/b1", "FALSE Waiting");
});

test("as many members go as a large actor needs, and none for one that can never fit", async ({ berth }) => {
  await berth.registeredWorker("w1", { actors: 8, cpu: "4" });
  for (const [name, cpu] of Object.entries({ web: "1", large: "3", huge: "5" }))
    await berth.runnableTemplate(name, { resources: resources({ cpu }) });
  await createPool(berth, 4);
  await poolWith(berth, { ready: 4 });
  expect(await outcome(berth.runningActor("a1", { template: "huge" }))).toBe("FLEET_FULL");
  expect(await members(berth)).toHaveLength(4);
  await berth.runningActor("a2", { template: "large" });
  expect(await members(berth)).toHaveLength(1);
});

test("a member also gives up its part of the quota", async ({ berth }) => {
  await berth.agent("w1", { actors: 8 });
  await berth.runnableTemplate();
  await setQuota(berth, "default", { running: 2 });
  await createPool(berth, 10);
  await poolWith(berth, { ready: 2 });
  for (const name of ["a1", "a2"]) await berth.runningActor(name);
  expect(await outcome(berth.runningActor("a3"))).toBe("QUOTA_EXCEEDED");
  expect(await members(berth)).toEqual([]);
});

test("under a lowered quota, members go only if that brings the resume within it", async ({ berth }) => {
  await berth.registeredWorker("w1", { actors: 8 });
  await berth.runnableTemplate();
  await berth.runningActor("a1");
  await createPool(berth, 4);
  await poolWith(berth, { ready: 4 });
  await setQuota(berth, "default", { running: 1 });
  const before = await members(berth);
  await berth.actor("a2");
  expect(await outcome(berth.resume("a2"))).toBe("QUOTA_EXCEEDED");
  expect(await members(berth)).toEqual(before);

  await setQuota(berth, "default", { running: 3 });
  expect(stateOf(await berth.resume("a2"))).toBe("RUNNING");
  expect(await members(berth)).toHaveLength(1);
});

test.for(["default", "team"])(
  "a pool in %s does not refill while the members that a resume needs stop one by one",
  async (atespace, { berth }) => {
    const agent = await berth.agent("w1", { actors: 8, cpu: "2" });
    for (const [name, cpu] of Object.entries({ web: "1", large: "2" }))
      await berth.runnableTemplate(name, { resources: resources({ cpu }) });
    await berth.atespace("team");
    await createPool(berth, 2);
    await poolWith(berth, { ready: 2 });
    const [first] = await members(berth);

    agent.script.STOPPED = "hold";
    await berth.actor("a1", { template: "large" });
    const { placed } = await enqueue(berth, "a1");
    agent.answer(await agent.sandboxOf(first!.metadata!.name, "STOPPED"));
    await agent.caughtUp();
    const warmPool = ref(`${atespace}/hog`);
    await createPool(berth, 10, { path: `${atespace}/hog` });
    await expect
      .poll(
        async () => conditionsOf((await berth.client.warmPools.getWarmPool({ warmPool })).warmPool!).Filled,
      )
      .toBeDefined();
    expect((await members(berth)).map(stateOf)).toEqual(["DELETING"]);
    agent.release();
    expect(stateOf(await placed)).toBe("RUNNING");
  },
);
