import { describe, expect } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { test } from "../support/berth.js";
import { BRISK, createPool, members, poolWith } from "../support/capacity.js";
import { conditionsOf, names, ref, stateOf } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";

test.override({ config: BRISK });

const ACCESS = { features: ["access"], accessAddress: "127.0.0.1:9" };
const IN_USE = { phase: SandboxPhase.SAVE_FAILED, reason: "InUse" };

const add = (berth, name, fields) =>
  berth.control.createActor({ actor: { metadata: ref(name), actorTemplate: ref("web"), ...fields } });
const configure = async (berth, name, settings) =>
  (await berth.client.settings.configureActor({ actor: ref(name), settings })).actor;
const pairs = (env) => env.map(({ name, value }) => `${name}=${value}`);

test("labels select on both lists, change one by one, and outlast an older client's update", async ({
  berth,
}) => {
  await berth.template();
  await add(berth, "a1", {
    labels: { team: "a", tier: "web" },
    env: [{ name: "A", value: "1" }],
    ttlSeconds: 600,
  });
  await add(berth, "a2", { labels: { team: "b" } });
  const request = { labelSelector: "team in (a,c)" };
  for (const { actors } of [
    await berth.control.listActors(request),
    await berth.client.survey.findActors(request),
  ])
    expect(actors.map(({ metadata }) => metadata!.name)).toEqual(["a1"]);

  const { metadata } = await configure(berth, "a1", { labels: { zone: "z" }, removeLabels: ["tier"] });
  const updated = await berth.control.updateActor({
    actor: { metadata, actorTemplate: ref("web"), workerSelector: { matchLabels: { a: "b" } } },
  });
  expect(updated).toMatchObject({ labels: { team: "a", zone: "z" }, env: [{ value: "1" }], ttlSeconds: 600 });
  expect(updated.labels).not.toHaveProperty("tier");
});

test("changes that together pass a limit are refused", async ({ berth }) => {
  await berth.template();
  await add(berth, "a1", { env: [{ name: "A", value: "x".repeat(20_000) }] });
  const { message } = await refusal(
    configure(berth, "a1", { env: [{ name: "B", value: "x".repeat(20_000) }] }),
  );
  expect(message).toContain("40002 bytes of variables, and the limit is 32768");
});

test("an agent of any release starts an actor with its variables over the template's", async ({ berth }) => {
  const env = [
    { name: "A", value: "template" },
    { name: "B", value: "template" },
  ];
  const [agent] = await Promise.all([
    berth.agent("w1"),
    berth.runnableTemplate("web", { containers: [{ name: "main", image: "web:1", env }] }),
  ]);
  await add(berth, "a1", { env: [{ name: "B", value: "actor" }] });
  await berth.resume("a1");
  expect(pairs((await agent.sandboxOf("a1")).template!.containers[0].env)).toEqual(["A=template", "B=actor"]);
});

describe("a time to live", () => {
  test("deletes actors in any state, across a restart, unless it was lifted", async ({ berth }) => {
    await Promise.all([berth.registeredWorker("w1"), berth.template()]);
    await Promise.all(
      ["running", "suspended", "lifted"].map((name) => add(berth, name, { ttlSeconds: 3600 })),
    );
    await berth.resume("running");
    await configure(berth, "lifted", { ttlSeconds: 1 }).then(() =>
      configure(berth, "lifted", { ttlSeconds: 0 }),
    );
    for (const name of ["running", "suspended"]) await configure(berth, name, { ttlSeconds: 1 });
    await berth.restart();
    await expect
      .poll(async () => (await berth.control.listActors({})).actors.map(({ metadata }) => metadata!.name))
      .toEqual(["lifted"]);
    expect((await berth.getActor("lifted")).status!.expireTime).toBeUndefined();
  });

  test("from a template starts for a pool's member when it is claimed", async ({ berth }) => {
    const [agent] = await Promise.all([
      berth.agent("w1", ACCESS),
      berth.runnableTemplate("web", { ttlSeconds: 3600, idleSuspendSeconds: 5 }),
    ]);
    await createPool(berth, 1);
    await poolWith(berth, { ready: 1 });
    const [{ metadata, status }] = await members(berth);
    expect([status!.expireTime, (await agent.sandboxOf(metadata!.name)).idleReportMs]).toEqual([
      undefined,
      0,
    ]);
    expect(await outcome(configure(berth, metadata!.name, { ttlSeconds: 5 }))).toBe("WRONG_ACTOR_STATE");

    const { actor } = await berth.client.warmPools.claimActor({
      warmPool: ref("p"),
      id: "c1",
      settings: { labels: { user: "u1" } },
    });
    expect(actor).toMatchObject({ labels: { user: "u1" }, status: { expireTime: expect.anything() } });
    await expect.poll(async () => (await agent.sandboxOf(metadata!.name)).idleReportMs).toBe(5000);
  });
});

describe("an idle actor", () => {
  async function running(berth, idleSuspendSeconds, count = 1) {
    const [agent] = await Promise.all([berth.agent("w1", ACCESS), berth.runnableTemplate()]);
    for (const name of names("a", count))
      await add(berth, name, { idleSuspendSeconds }).then(() => berth.resume(name));
    return agent;
  }

  test("is suspended when the stored clock has run the rest of its time, unless it was used again", async ({
    berth,
  }) => {
    const agent = await running(berth, 63, 2);
    expect((await agent.sandboxOf("a0")).idleReportMs).toBe(60_000);
    await agent.reportIdle("a1", 60_000);
    await agent.reportIdle("a1", 0);
    await agent.reportIdle("a0", 60_000);
    await berth.actorIn("a0", "SUSPENDED");
    expect(stateOf(await berth.getActor("a1"))).toBe("RUNNING");
  });

  test("runs on with no failure if its agent finds it in use", async ({ berth }) => {
    const agent = await running(berth, 1);
    agent.script.SAVED = "hold";
    await agent.reportIdle("a0", 1000);
    const asked = await agent.sandboxOf("a0", "SAVED");
    expect(asked.saveOnlyIfIdle).toBe(true);
    agent.answer(asked, IN_USE);
    expect(conditionsOf(await berth.actorIn("a0", "RUNNING"))).toEqual({ Ready: "TRUE Ready" });
  });

  test("is suspended though in use, if a caller has joined the suspend", async ({ berth }) => {
    const agent = await running(berth, 1);
    agent.script.SAVED = "hold";
    await agent.reportIdle("a0", 1000);
    const asked = await agent.sandboxOf("a0", "SAVED");
    await berth.control.suspendActor({ actor: ref("a0"), noWait: true });
    await agent.caughtUp();
    agent.script = {};
    agent.answer(asked, IN_USE);
    const { status } = await berth.actorIn("a0", "SUSPENDED");
    expect(status!.snapshots[0].uuid).not.toBe(asked.save!.uuid);
  });

  test("needs an agent that measures idleness", async ({ berth }) => {
    await Promise.all([berth.agent("old"), berth.runnableTemplate()]);
    await berth.runningActor("a1");
    expect(await outcome(configure(berth, "a1", { idleSuspendSeconds: 60 }))).toBe("AGENT_LACKS_FEATURE");
    await add(berth, "a2", { idleSuspendSeconds: 60 });
    expect(await outcome(berth.resume("a2"))).toBe("NO_MATCHING_WORKER");
  });
});
