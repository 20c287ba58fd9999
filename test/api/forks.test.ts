import { describe, expect } from "vitest";
import {
  GoldenSnapshotMode,
  SandboxPhase,
  SnapshotFault,
  SnapshotFidelity,
  TagScope,
} from "../../src/index.js";
import { type Berth, test } from "../support/berth.js";
import { BRISK, createPool, members, poolWith } from "../support/capacity.js";
import { conditionsOf, hostOf, names, ref, stateOf } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";

const { MEMORY, VOLUMES } = SnapshotFidelity;
const features = ["snapshot-streams", "shared-snapshots", "checkpoint", "egress"];

/** Actor a1, running on w1. */
async function arrange(berth: Berth, template = {}) {
  const agent = await berth.agent("w1", { features, actors: 12 });
  await berth.runnableTemplate("web", template);
  await berth.runningActor("a1");
  return agent;
}

const snapshotOf = ({ status }) => status.snapshots.at(-1);
const checkpoint = async (berth: Berth, path = "a1") =>
  (await berth.client.snapshots.checkpointActor({ actor: ref(path) })).actor!;
const fork = async (berth: Berth, names: string[]) =>
  (await berth.client.snapshots.forkActor({ actor: ref("a1"), names })).actors;
const fromTag = (berth: Berth, path: string, tag: string) =>
  berth.control.createActor({ actor: { metadata: ref(path), sourceTag: ref(tag) } });
const actorNames = async (berth: Berth) =>
  (await berth.control.listActors({})).actors.map(({ metadata }) => metadata!.name);

async function stored(agent) {
  await agent.caughtUp();
  return [...agent.stored.keys()];
}

describe("a tag", () => {
  test("outlives its actor, a fork outlives it, and the snapshot goes with the last of them", async ({
    berth,
  }) => {
    const agent = await arrange(berth);
    const source = await berth.suspend("a1");
    const { uuid } = snapshotOf(source);
    expect((await berth.tag("base", "a1")).status!.snapshot).toMatchObject({ uuid, fidelity: MEMORY });

    await berth.resume("a1");
    const later = snapshotOf(await berth.suspend("a1"));
    expect(await stored(agent)).toEqual([uuid, later.uuid]);
    await berth.deleteActor("a1");
    expect(await stored(agent)).toEqual([uuid]);

    await fromTag(berth, "b1", "base");
    await berth.control.deleteTag({ tag: ref("base") });
    await berth.resume("b1");
    expect((await agent.sandboxOf("b1")).restore).toMatchObject({ uuid, writerUid: source.metadata!.uid });
    expect(await stored(agent)).toEqual([uuid]);

    const own = snapshotOf(await berth.suspend("b1"));
    expect(await stored(agent)).toEqual([own.uuid]);
    await berth.deleteActor("b1");
    expect(await stored(agent)).toEqual([]);
  });

  test("that is deleted leaves its actor the snapshot", async ({ berth }) => {
    const agent = await arrange(berth);
    const { uuid } = snapshotOf(await berth.suspend("a1"));
    await berth.tag("base", "a1");
    await berth.control.deleteTag({ tag: ref("base") });
    expect(await stored(agent)).toEqual([uuid]);
  });

  test("serves another atespace only while it is published, and keeps its template", async ({ berth }) => {
    await arrange(berth);
    await berth.atespace("team");
    const tag = await berth.tag("base", "a1");
    expect(stateOf(await berth.getActor("a1"))).toBe("RUNNING");
    expect(await outcome(fromTag(berth, "team/b1", "base"))).toBe("NOT_FOUND");
    await berth.control.updateTag({ tag: { ...tag, scope: TagScope.PUBLISHED } });
    expect((await fromTag(berth, "team/b1", "base")).actorTemplate).toMatchObject(ref("web"));

    await berth.deleteActor("team/b1");
    await berth.deleteActor("a1", { anyState: true });
    const { message } = await refusal(berth.control.deleteActorTemplate({ actorTemplate: ref("web") }));
    expect(message).toContain("used by tags");
  });

  test("is refused for an actor with no snapshot, a paused one, or another atespace's", async ({ berth }) => {
    await arrange(berth);
    await berth.atespace("team");
    await berth.actor("new");
    await berth.pause("a1");
    const attempts = [berth.tag("t", "new"), berth.tag("t", "a1"), berth.tag("team/t", "a1")];
    const refusals = await Promise.all(attempts.map(refusal));
    expect(refusals.map(({ reason, code }) => reason || code)).toEqual([
      "NO_SNAPSHOT",
      "WRONG_ACTOR_STATE",
      "InvalidArgument",
    ]);
  });

  test("is never restored or swept by an agent that does not know shared snapshots", async ({ berth }) => {
    const agent = await arrange(berth);
    await berth.suspend("a1");
    await berth.tag("base", "a1");
    await fromTag(berth, "b1", "base");
    const old = await berth.agent("w2", { features: ["snapshot-streams"] });
    await berth.disconnect(agent);
    expect(await outcome(berth.resume("b1"))).toBe("NO_MATCHING_WORKER");
    await berth.deleteActor("a1");
    await old.caughtUp();
    expect(old.sent("sweep")).toEqual([]);
  });
});

describe("a checkpoint", () => {
  test("replaces the snapshot of an actor that runs on, and one that fails changes nothing", async ({
    berth,
  }) => {
    const agent = await arrange(berth);
    await checkpoint(berth);
    const saved = await checkpoint(berth);
    expect([conditionsOf(saved), snapshotOf(saved).generation]).toEqual([{ Ready: "TRUE Ready" }, 2]);
    expect(await stored(agent)).toEqual([snapshotOf(saved).uuid]);

    agent.script.checkpoint = { snapshotUri: "", reason: "StoreFull", message: "no room" };
    expect((await refusal(checkpoint(berth))).message).toContain("is RUNNING. StoreFull: no room");
    const after = await berth.getActor("a1");
    expect([conditionsOf(after).CheckpointFailed, snapshotOf(after)]).toEqual([
      "TRUE StoreFull",
      snapshotOf(saved),
    ]);
  });

  test("that loses the memory says so, as do the forks made from it", async ({ berth }) => {
    const agent = await arrange(berth);
    agent.script.checkpoint = { fidelity: VOLUMES, reason: "Unsupported", message: "runc keeps no memory" };
    const [copy] = await fork(berth, ["b1"]);
    for (const actor of [copy, await berth.getActor("a1")])
      expect(conditionsOf(actor).StateLost).toBe("TRUE Unsupported");
  });

  test("is overtaken by a suspend, which will do, and fails with a crash", async ({ berth }) => {
    const agent = await arrange(berth);
    const asked = () => expect.poll(async () => (await agent.sandboxOf("a1")).checkpoint).toBeDefined();
    agent.script.checkpoint = "hold";
    const overtaken = checkpoint(berth);
    await asked();
    await berth.suspend("a1");
    expect(snapshotOf(await overtaken).generation).toBe(2);

    await berth.resume("a1");
    const crashed = refusal(checkpoint(berth));
    await asked();
    agent.answer(await agent.sandboxOf("a1"), { phase: SandboxPhase.FAILED, reason: "Exited" });
    expect((await crashed).message).toContain("is CRASHED");
  });

  test("that was begun before a call is not that call's answer", async ({ berth }) => {
    const agent = await arrange(berth);
    agent.script.checkpoint = "hold";
    const first = checkpoint(berth);
    await expect.poll(async () => (await agent.sandboxOf("a1")).checkpoint).toBeDefined();
    const second = checkpoint(berth);
    await agent.caughtUp();
    agent.release();
    expect((await Promise.all([first, second])).map((each) => snapshotOf(each).generation)).toEqual([1, 2]);
  });

  test("needs an agent that takes them", async ({ berth }) => {
    await berth.agent("w1");
    await berth.runnableTemplate();
    await berth.runningActor("a1");
    expect(await outcome(checkpoint(berth))).toBe("AGENT_LACKS_FEATURE");
  });
});

test("forks start from one snapshot, each with its own copy of the policy, and all or none are made", async ({
  berth,
}) => {
  const agent = await arrange(berth);
  const rules = [{ http: { hostnames: ["a.test"] } }];
  const egressPolicy = { metadata: ref("default"), rules };
  await berth.control.createActorEgressPolicy({ actor: ref("a1"), egressPolicy });
  expect(await outcome(fork(berth, names("b", 12)))).toBe("FLEET_FULL");
  expect(await outcome(fork(berth, ["b0", "a1"]))).toBe("ALREADY_EXISTS");
  expect(await actorNames(berth)).toEqual(["a1"]);

  const forks = await fork(berth, names("b", 10));
  const { uuid } = snapshotOf(await berth.getActor("a1"));
  expect(forks.map((each) => [stateOf(each), snapshotOf(each).uuid])).toEqual(
    Array(10).fill(["RUNNING", uuid]),
  );
  await berth.control.deleteActorEgressPolicy({ actor: ref("a1") });
  expect(await berth.control.getActorEgressPolicy({ actor: ref("b0") })).toMatchObject({ rules });

  for (const name of await actorNames(berth)) await berth.deleteActor(name, { anyState: true });
  expect(await stored(agent)).toEqual([]);
});

test("a resume prefers the worker that has the snapshot in its cache", async ({ berth }) => {
  await berth.agent("w1", { features: [...features, "snapshot-cache"] });
  await berth.runnableTemplate();
  for (const name of ["a1", "a2", "a3"]) await berth.runningActor(name);
  await berth.agent("w2", { features });
  await berth.suspend("a1");
  expect(hostOf(await berth.resume("a1"))).toBe("w1");
  expect(hostOf(await berth.runningActor("a4"))).toBe("w2");
});

describe("a golden snapshot", () => {
  test.override({ config: BRISK });
  const snapshotConfig = { goldenSnapshotConfig: { mode: GoldenSnapshotMode.ENABLED } };
  const status = async (berth: Berth) =>
    (await berth.control.getActorTemplate({ actorTemplate: ref("web") })).status?.goldenSnapshotStatus;

  test("is taken once there is a worker, starts actors and members, and goes with its template", async ({
    berth,
  }) => {
    await berth.runnableTemplate("web", { snapshotConfig });
    await expect.poll(async () => (await status(berth))?.errorMessage).toContain("NO_MATCHING_WORKER");
    const agent = await berth.agent("w1", { features });
    await expect.poll(async () => (await status(berth))?.goldenTag).toBeDefined();
    const [uuid] = await stored(agent);

    await berth.runningActor("a1");
    await createPool(berth, 1);
    await poolWith(berth, { ready: 1 });
    for (const name of ["a1", (await members(berth))[0].metadata!.name])
      expect((await agent.sandboxOf(name)).restore).toMatchObject({ uuid, fidelity: MEMORY });

    // Its entrypoint would not see the variable.
    const env = [{ name: "A", value: "1" }];
    await berth.control.createActor({ actor: { metadata: ref("a2"), actorTemplate: ref("web"), env } });
    await berth.resume("a2");
    expect((await agent.sandboxOf("a2")).restore).toBeUndefined();

    await berth.client.warmPools.deleteWarmPool({ warmPool: ref("p") });
    for (const name of ["a1", "a2"]) await berth.deleteActor(name, { anyState: true });
    await expect.poll(() => actorNames(berth)).toEqual([]);
    await berth.control.deleteActorTemplate({ actorTemplate: ref("web") });
    expect(await stored(agent)).toEqual([]);
  });

  test("starts another atespace's actors only once its tag is published", async ({ berth }) => {
    const agent = await berth.agent("w1", { features });
    await berth.runnableTemplate("web", { snapshotConfig });
    await berth.atespace("team");
    await expect.poll(async () => (await status(berth))?.goldenTag).toBeDefined();
    const tag = await berth.control.getTag({ tag: (await status(berth))!.goldenTag });
    async function startedFrom(name: string) {
      await berth.control.createActor({
        actor: { metadata: ref(`team/${name}`), actorTemplate: ref("web") },
      });
      await berth.resume(`team/${name}`);
      return (await agent.sandboxOf(name)).restore?.uuid;
    }
    expect(await startedFrom("b1")).toBeUndefined();
    await berth.control.updateTag({ tag: { ...tag, scope: TagScope.PUBLISHED } });
    expect(await startedFrom("b2")).toBe(tag.status!.snapshot!.uuid);
  });

  test("that fails shows in the template's status, and actors start cold", async ({ berth }) => {
    const SAVED = { fidelity: VOLUMES, reason: "Unsupported", message: "runc keeps no memory" };
    const agent = await berth.agent("w1", { features, script: { SAVED } });
    await berth.runnableTemplate("web", { snapshotConfig });
    await expect.poll(async () => (await status(berth))?.errorMessage).toContain("runc keeps no memory");
    await berth.runningActor("a1");
    expect((await agent.sandboxOf("a1")).restore).toBeUndefined();
  });
});

test("a check finds what is missing or unknown, and removes the unknown only on request", async ({
  berth,
}) => {
  const agent = await arrange(berth);
  const check = async (removeUnknown = false) =>
    (await berth.client.snapshots.checkSnapshots({ removeUnknown })).findings.map(
      ({ fault, owner }) => `${SnapshotFault[fault]} ${owner}`,
    );
  const { uuid } = snapshotOf(await berth.suspend("a1"));
  await berth.tag("base", "a1");
  expect(await check()).toEqual([]);

  const stranger = { actorUid: crypto.randomUUID(), generation: 1, uuid: crypto.randomUUID() };
  agent.stored.set(stranger.uuid, stranger);
  expect([await check(), await stored(agent)]).toEqual([["UNKNOWN "], [uuid, stranger.uuid]]);
  expect([await check(true), await stored(agent)]).toEqual([["REMOVED "], [uuid]]);

  agent.stored.clear();
  expect(await check()).toEqual(["MISSING tag default/base", "MISSING actor default/a1"]);
  await berth.disconnect(agent);
  expect((await berth.client.snapshots.checkSnapshots({})).uncheckedStores).toEqual(["shared"]);
});
