import { expect } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { test as base } from "../support/berth.js";
import { BRISK, claim, createPool, members, messageOf, poolWith } from "../support/capacity.js";
import { hostOf, ref, stateOf } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";

const test = base.extend({ config: BRISK });

const FAILED = { phase: SandboxPhase.FAILED, reason: "Exited", message: "status 3" };

async function filled(berth, size) {
  const [agent] = await Promise.all([berth.agent("w1", { actors: 8 }), berth.runnableTemplate()]);
  await createPool(berth, size);
  await poolWith(berth, { ready: size, Filled: "TRUE Filled" });
  return agent;
}

const scale = (berth, size) => berth.client.warmPools.scaleWarmPool({ warmPool: ref("p"), size });
const uids = async (berth) => (await members(berth)).map(({ metadata }) => metadata!.uid);

test("a claim takes a member for good, its id finds it again, and the pool refills", async ({ berth }) => {
  await filled(berth, 2);
  const before = await uids(berth);
  const first = await claim(berth, "job/1");
  expect([stateOf(first.actor), first.cold]).toEqual(["RUNNING", false]);
  expect(before).toContain(first.uid);
  await expect.poll(async () => (await members(berth)).map(stateOf)).toEqual(["RUNNING", "RUNNING"]);
  expect(await uids(berth)).not.toContain(first.uid);

  await berth.suspend(first.name);
  await poolWith(berth, { ready: 2, failures: 0 });
  expect((await claim(berth, "job/1")).uid).toBe(first.uid);
  const scrape = await berth.metrics();
  const claims = ["warm", "repeated"].map((outcome) => scrape.value("berth_claims_total", { outcome }));
  const levels = ["wanted", "ready"].map((state) => scrape.value("berth_warm_pool_actors", { state }));
  expect({ claims, levels }).toEqual({ claims: [1, 1], levels: [2, 2] });

  await berth.deleteActor(first.name);
  expect((await claim(berth, "job/1")).uid).not.toBe(first.uid);
});

test("a pool scales both ways, and an empty one starts a cold actor", async ({ berth }) => {
  const agent = await filled(berth, 1);
  await scale(berth, 3);
  await poolWith(berth, { ready: 3 });
  await scale(berth, 0);
  await expect.poll(() => agent.sandboxes.size).toBe(0);

  const cold = await claim(berth, "c1");
  expect([stateOf(cold.actor), cold.cold]).toEqual(["RUNNING", true]);
  expect(await claim(berth, "c1")).toEqual(cold);
  expect((await berth.metrics()).value("berth_claims_total", { outcome: "cold" })).toBe(1);
  agent.script.RUNNING = FAILED;
  const failed = await refusal(claim(berth, "c2"));
  expect(failed.message).toContain("Exited: status 3");
  expect(await refusal(claim(berth, "c2"))).toEqual(failed);
});

test("deleting a pool stops its members and spares the claimed", async ({ berth }) => {
  const agent = await filled(berth, 2);
  const { name } = await claim(berth, "c1");
  expect((await berth.client.warmPools.listWarmPools({})).warmPools).toMatchObject([{ size: 2 }]);
  await berth.client.warmPools.deleteWarmPool({ warmPool: ref("p") });
  await expect.poll(() => members(berth)).toEqual([]);
  await expect.poll(() => [...agent.sandboxes.values()].map(({ actor }) => actor.name)).toEqual([name]);
  expect(stateOf(await berth.getActor(name))).toBe("RUNNING");
  expect(await outcome(claim(berth, "c2"))).toBe("NOT_FOUND");
});

test("a member that crashes or is deleted is replaced", async ({ berth }) => {
  const agent = await filled(berth, 2);
  const [crashed, deleted] = (await members(berth)).map(({ metadata }) => metadata!);
  agent.answer(await agent.sandboxOf(crashed.name), FAILED);
  await berth.deleteActor(deleted.name, { anyState: true });
  await expect.poll(async () => (await members(berth)).map(stateOf)).toEqual(["RUNNING", "RUNNING"]);
  await poolWith(berth, { ready: 2, namesUsed: 4n, failures: 0 });
});

test("while starts fail a pool tries one at a time, ever more slowly, and says why", async ({ berth }) => {
  const agent = await berth.agent("w1", { actors: 8, script: { RUNNING: FAILED } });
  await berth.runnableTemplate();
  await createPool(berth, 4);
  await expect.poll(() => poolWith(berth, {}).then(({ status }) => status!.failures)).toBeGreaterThan(2);
  const pool = await poolWith(berth, { ready: 0, Filled: "FALSE StartsFailing" });
  expect(messageOf(pool, "Filled")).toContain("Exited: status 3");
  expect(pool.status!.namesUsed).toBeLessThanOrEqual(4 + pool.status!.failures);
  agent.release();
  await poolWith(berth, { ready: 4, failures: 0, Filled: "TRUE Filled" });
});

test("a pool whose workload starts and then exits pauses longer each time", async ({ berth }) => {
  await berth.restart({ workerGraceMs: 30_000 });
  const agent = await filled(berth, 1);
  for (const pauses of [1, 2]) {
    await poolWith(berth, { ready: 1, failures: 0, namesUsed: BigInt(pauses) });
    const [member] = await members(berth);
    agent.answer(await agent.sandboxOf(member.metadata!.name), FAILED);
    await poolWith(berth, { pauses });
  }
});

test("a short pool says why, keeps to its class, and holds its template and atespace", async ({ berth }) => {
  await berth.template();
  await berth.registeredWorker("other", { sandboxClass: "microvm" });
  await createPool(berth, 3);
  await poolWith(berth, { ready: 0, Filled: "FALSE NoMatchingWorker" });
  await berth.withoutWrites(async () => {
    expect(await outcome(claim(berth, "c1"))).toBe("NO_MATCHING_WORKER");
    const template = berth.control.deleteActorTemplate({ actorTemplate: ref("web") });
    expect((await refusal(template)).message).toContain("used by warm pools");
    const atespace = berth.control.deleteAtespace({ atespace: { name: "default" } });
    expect((await refusal(atespace)).message).toContain("1 warm pool(s)");
  });
  await berth.registeredWorker("w1", { actors: 2 });
  await poolWith(berth, { ready: 2, Filled: "FALSE FleetFull" });
  expect((await members(berth)).map(hostOf)).toEqual(["w1", "w1"]);
});

const setTemplate = async (berth, name) =>
  (await berth.client.warmPools.setWarmPoolTemplate({ warmPool: ref("p"), actorTemplate: ref(name) }))
    .warmPool;
const templatesOf = async (berth) =>
  (await members(berth)).map((actor) => `${actor.actorTemplate!.name} ${stateOf(actor)}`).sort();

test("a pool with a new template replaces two members at a time, and hands out no old one", async ({
  berth,
}) => {
  const agent = await filled(berth, 5);
  await berth.runnableTemplate("next");
  agent.script.RUNNING = "hold";
  expect((await setTemplate(berth, "next")).status).toMatchObject({ ready: 0, outdated: 5 });
  await poolWith(berth, { starting: 2, outdated: 3, Filled: "FALSE Replacing" });
  expect(await templatesOf(berth)).toEqual([
    ...Array(2).fill("next RESUMING"),
    ...Array(3).fill("web RUNNING"),
  ]);

  agent.script.RUNNING = undefined;
  const claimed = await claim(berth, "c1");
  expect([claimed.cold, claimed.actor.actorTemplate!.name]).toEqual([true, "next"]);
  agent.release();
  await poolWith(berth, { ready: 5, outdated: 0, Filled: "TRUE Filled" });
  expect(await templatesOf(berth)).toEqual(Array(5).fill("next RUNNING"));
  await berth.withoutWrites(() => setTemplate(berth, "next"));
  expect(await outcome(setTemplate(berth, "absent"))).toBe("TEMPLATE_MISSING");
});

test.for([
  ["StartsFailing", {}],
  ["NoMatchingWorker", { workerSelector: { matchLabels: { zone: "none" } } }],
])(
  "a pool whose new template ends in %s keeps its other members for the way back",
  async ([reason, fields], { berth }) => {
    const agent = await filled(berth, 5);
    const before = await uids(berth);
    await berth.runnableTemplate("next", fields);
    agent.script.RUNNING = FAILED;
    await setTemplate(berth, "next");
    await poolWith(berth, { ready: 0, outdated: 3, Filled: `FALSE ${reason}` });
    agent.script.RUNNING = undefined;
    expect((await setTemplate(berth, "web")).status).toMatchObject({ ready: 3, failures: 0 });
    await poolWith(berth, { ready: 5, outdated: 0 });
    expect((await uids(berth)).filter((uid) => before.includes(uid))).toHaveLength(3);
  },
);

test("a pool that is short of room still replaces its members", async ({ berth }) => {
  await filled(berth, 8);
  await Promise.all([scale(berth, 20), berth.runnableTemplate("next")]);
  await setTemplate(berth, "next");
  await poolWith(berth, { ready: 8, outdated: 0, Filled: "FALSE FleetFull" });
});

test("each warm claim replaces an outdated member, though others are starting", async ({ berth }) => {
  const agent = await filled(berth, 6);
  await berth.runnableTemplate("next");
  let starts = 0;
  agent.script.RUNNING = () => (starts++ === 0 ? {} : "hold");
  await setTemplate(berth, "next");
  await poolWith(berth, { ready: 1, starting: 2, outdated: 3 });
  expect((await claim(berth, "c1")).cold).toBe(false);
  await poolWith(berth, { starting: 4, outdated: 2 });
});
