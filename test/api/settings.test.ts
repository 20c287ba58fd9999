import { describe, expect } from "vitest";
import { SandboxPhase, SnapshotFidelity, TtlMode } from "../../src/index.js";
import { test as base } from "../support/berth.js";
import { BRISK, createPool, members, poolWith } from "../support/capacity.js";
import { conditionsOf, names, ref, stateOf } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";

const test = base.extend({ config: BRISK });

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
    const agent = await running(berth, 62, 2);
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

test("annotations hold any text, change one by one, and are bounded", async ({ berth }) => {
  await berth.template();
  await add(berth, "a1", { annotations: { "any key": "é =\n&", old: "1" } });
  const changed = await configure(berth, "a1", { annotations: { new: "2" }, removeAnnotations: ["old"] });
  expect(changed.annotations).toEqual({ "any key": "é =\n&", new: "2" });
  const half = "x".repeat(20_000);
  await configure(berth, "a1", { annotations: { first: half } });
  const over = await refusal(configure(berth, "a1", { annotations: { second: half } }));
  expect(over.message).toContain("bytes of annotations");
  const atOnce = await refusal(add(berth, "a2", { annotations: { both: half + half } }));
  expect(atOnce.message).toContain("at most 32768 bytes");
});

describe("a time to live that limits one run", () => {
  const expiryOf = async (berth, name) => (await berth.getActor(name)).status.expireTime;

  test("stops while the actor is suspended, and deletes it once it has run", async ({ berth }) => {
    await Promise.all([berth.agent("w1"), berth.runnableTemplate()]);
    await add(berth, "a1", { ttlSeconds: 3600, ttlMode: TtlMode.RUN_THEN_DELETE });
    expect(await expiryOf(berth, "a1")).toBeUndefined();
    await berth.resume("a1");
    expect(await expiryOf(berth, "a1")).toBeDefined();
    await berth.control.suspendActor({ actor: ref("a1") });
    expect((await configure(berth, "a1", { ttlSeconds: 1 })).status.expireTime).toBeUndefined();
    await berth.resume("a1");
    await expect.poll(() => outcome(berth.getActor("a1"))).toBe("NOT_FOUND");
  });

  test.for([
    [TtlMode.RUN_THEN_SUSPEND, SnapshotFidelity.MEMORY],
    [TtlMode.RUN_THEN_SUSPEND_WITHOUT_MEMORY, SnapshotFidelity.VOLUMES],
  ])("suspends in mode %i", async ([ttlMode, fidelity], { berth }) => {
    await Promise.all([berth.agent("w1"), berth.runnableTemplate()]);
    await add(berth, "a1", { ttlSeconds: 1, ttlMode });
    await berth.resume("a1");
    await berth.actorIn("a1", "SUSPENDED");
    const { status } = await berth.getActor("a1");
    expect([status!.snapshots[0].fidelity, status!.expireTime]).toEqual([fidelity, undefined]);
  });

  test("spares an actor whose suspend began in time", async ({ berth }) => {
    const [agent] = await Promise.all([berth.agent("w1"), berth.runnableTemplate()]);
    await add(berth, "a1", { ttlMode: TtlMode.RUN_THEN_DELETE });
    await berth.resume("a1");
    agent.script.SAVED = "hold";
    await berth.control.suspendActor({ actor: ref("a1"), noWait: true });
    const first = (await configure(berth, "a1", { ttlSeconds: 1 })).status.expireAtMs;
    await expect.poll(async () => (await berth.getActor("a1")).status!.expireAtMs).toBeGreaterThan(first);
    agent.release();
    await berth.actorIn("a1", "SUSPENDED");
    expect(await expiryOf(berth, "a1")).toBeUndefined();
  });
});

test("a suspend or a resume can leave the memory out, which is no loss of state", async ({ berth }) => {
  const [agent] = await Promise.all([berth.agent("w1"), berth.runnableTemplate()]);
  await berth.runningActor("a1");
  const actor = ref("a1");
  for (const [onSuspend, onResume, fidelity] of [
    [true, false, SnapshotFidelity.VOLUMES],
    [false, true, SnapshotFidelity.VOLUMES],
    [false, false, SnapshotFidelity.MEMORY],
  ] as const) {
    await berth.control.suspendActor({ actor, withoutMemory: onSuspend });
    const resumed = await berth.control.resumeActor({ actor, withoutMemory: onResume });
    expect((await agent.sandboxOf("a1")).restore!.fidelity).toBe(fidelity);
    expect(resumed.actor!.status!.conditions.map(({ type }) => type)).toEqual(["Ready"]);
  }
});
