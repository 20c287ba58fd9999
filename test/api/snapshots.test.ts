import { describe, expect } from "vitest";
import { PlacementRule, SandboxPhase, SnapshotFidelity } from "../../src/index.js";
import { type Berth, test } from "../support/berth.js";
import { conditionsOf, hostOf, ref, stateOf } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";

const { MEMORY, VOLUMES } = SnapshotFidelity;

/** Actor a1, running on w1. */
async function arrange(berth: Berth, options = {}) {
  const agent = await berth.agent("w1", options);
  await berth.runnableTemplate();
  await berth.runningActor("a1");
  return agent;
}

const snapshotsOf = ({ status }) =>
  status.snapshots.map(({ generation, locality, store }) => `${generation} ${locality || store}`);
const drain = (berth: Berth, name) => berth.control.drainWorker({ worker: { name } });
const exclusions = async (berth: Berth) =>
  (await berth.explain("a1")).exclusions.map(({ rule, workers }) => `${workers} ${PlacementRule[rule]}`);

test("each snapshot takes the next generation, records what was taken, and has the last swept", async ({
  berth,
}) => {
  const agent = await arrange(berth, { script: { SAVED: { fidelity: VOLUMES } } });
  const [first] = (await berth.suspend("a1")).status!.snapshots;
  expect(first).toMatchObject({
    generation: 1,
    fidelity: VOLUMES,
    store: "shared",
    sandboxRuntime: { sandboxClass: "gvisor" },
    durableSnapshot: { object: { snapshotUri: `test://${first.uuid}` } },
  });
  expect(agent.sent("sandbox").at(-1)).toMatchObject({ save: { fidelity: MEMORY, local: false } });

  const { metadata } = await berth.resume("a1");
  expect((await agent.sandboxOf("a1")).restore).toMatchObject({ uuid: first.uuid, fidelity: VOLUMES });
  expect(agent.sent("sweep")).toEqual([]);
  expect(snapshotsOf(await berth.suspend("a1"))).toEqual(["2 shared"]);
  await berth.deleteActor("a1");
  await agent.caughtUp();
  expect(agent.sent("sweep")).toMatchObject([
    { actorUid: metadata!.uid, keepFromGeneration: 2 },
    { actorUid: metadata!.uid, keepFromGeneration: 2 ** 31 - 1 },
  ]);
});

test("a failed save leaves the actor running on its last snapshot, and uses up a generation", async ({
  berth,
}) => {
  const agent = await arrange(berth);
  await berth.suspend("a1");
  await berth.resume("a1");
  agent.script.SAVED = { phase: SandboxPhase.SAVE_FAILED, reason: "DiskFull", message: "no room" };
  expect((await refusal(berth.suspend("a1"))).message).toContain("left it RUNNING. DiskFull: no room");
  const actor = await berth.getActor("a1");
  expect(conditionsOf(actor)).toEqual({ Ready: "TRUE Ready", OperationFailed: "TRUE DiskFull" });
  expect(snapshotsOf(actor)).toEqual(["1 shared"]);

  agent.script.SAVED = "hold";
  const failed = agent.sent("sandbox").findLast(({ save }) => save);
  await berth.control.suspendActor({ actor: ref("a1"), noWait: true });
  await berth.withoutWrites(async () => {
    agent.answer(failed);
    await agent.caughtUp();
  });
  agent.release();
  const suspended = await berth.actorIn("a1", "SUSPENDED");
  expect([snapshotsOf(suspended), conditionsOf(suspended)]).toEqual([
    ["3 shared"],
    { Ready: "FALSE Suspended" },
  ]);
});

describe("a paused actor", () => {
  test("frees its slot, and resumes only on the worker that holds its snapshot", async ({ berth }) => {
    const agent = await arrange(berth);
    const paused = await berth.pause("a1");
    expect([snapshotsOf(paused), conditionsOf(paused)]).toEqual([["1 w1"], { Ready: "FALSE Paused" }]);
    expect(await berth.assignments("w1")).toEqual([]);
    await berth.withoutWrites(() => berth.pause("a1"));

    await berth.agent("w2");
    await berth.disconnect(agent);
    expect((await refusal(berth.resume("a1"))).message).toContain("paused on worker w1");
    expect(await exclusions(berth)).toEqual(["1 AVAILABLE", "1 SNAPSHOT"]);
    expect(await outcome(berth.suspend("a1"))).toBe("WORKER_DISCONNECTED");

    await agent.attach();
    expect([...agent.localSnapshots.keys()]).toEqual([paused.status!.snapshots[0].uuid]);
    const running = await berth.resume("a1");
    expect([hostOf(running), snapshotsOf(running)]).toEqual(["w1", []]);
    expect((await agent.sandboxOf("a1")).restore).toMatchObject({ generation: 1, local: true });
    await expect.poll(() => agent.localSnapshots.size).toBe(0);
  });

  test("is suspended by an upload, and stays paused if that fails", async ({ berth }) => {
    const agent = await arrange(berth, { script: { upload: { error: "bucket is gone" } } });
    await berth.pause("a1");
    expect((await refusal(berth.suspend("a1"))).message).toContain("UploadFailed: bucket is gone");
    expect(snapshotsOf(await berth.getActor("a1"))).toEqual(["1 w1"]);

    agent.hold();
    const { snapshot, uploadId } = agent.sent("localSnapshot").find((each) => each.uploadId);
    await berth.control.suspendActor({ actor: ref("a1"), noWait: true });
    agent.send({ case: "upload", value: { snapshotUuid: snapshot.uuid, uploadId, error: "a repeat" } });
    await expect.poll(() => agent.sent("refused")).toMatchObject([{ subject: snapshot.uuid }]);
    agent.release();
    expect(snapshotsOf(await berth.actorIn("a1", "SUSPENDED"))).toEqual(["1 shared"]);
    await expect.poll(() => agent.localSnapshots.size).toBe(0);

    await Promise.all([drain(berth, "w1"), berth.agent("w2")]);
    expect(hostOf(await berth.resume("a1"))).toBe("w2");
  });

  test("is reverted to its last durable snapshot", async ({ berth }) => {
    const agent = await arrange(berth);
    await berth.suspend("a1");
    await berth.resume("a1");
    expect(snapshotsOf(await berth.pause("a1"))).toEqual(["1 shared", "2 w1"]);
    expect(snapshotsOf(await berth.revert("a1"))).toEqual(["1 shared"]);
    await berth.resume("a1");
    expect((await agent.sandboxOf("a1")).restore).toMatchObject({ generation: 1, local: false });
    expect(agent.localSnapshots.size).toBe(0);
    expect(snapshotsOf(await berth.revert("a1"))).toEqual(["1 shared"]);
  });
});

test("a sweep waits for an agent of its store, and is repeated until it is done", async ({ berth }) => {
  const agent = await arrange(berth);
  await berth.suspend("a1");
  await berth.disconnect(agent);
  await berth.deleteActor("a1");
  await berth.restart({ workerGraceMs: 600 });
  const stranger = await berth.agent("w2", { store: "other", reconnect: true });
  const peer = await berth.agent("w3", { script: { sweep: "hold" }, reconnect: true });
  await expect.poll(() => peer.sent("sweep").length).toBeGreaterThan(1);
  expect(stranger.sent("sweep")).toEqual([]);

  const before = await berth.checkLedger();
  peer.send({ case: "swept", value: peer.sent("sweep")[0] });
  await expect.poll(async () => (await berth.checkLedger()).revision).toBeGreaterThan(before.revision);
});

test("a durable snapshot goes only to an agent of the same store", async ({ berth }) => {
  await arrange(berth);
  await berth.suspend("a1");
  await Promise.all([
    drain(berth, "w1"),
    berth.agent("w2", { store: "other" }),
    berth.registeredWorker("w3"),
  ]);
  expect(await refusal(berth.resume("a1"))).toMatchObject({
    reason: "NO_MATCHING_WORKER",
    message: expect.stringContaining("0 of 3 workers fit: 1 unavailable, 2 unable to reach the snapshot"),
  });
  await berth.agent("w4");
  expect(hostOf(await berth.resume("a1"))).toBe("w4");
});

describe("a snapshot of memory", () => {
  const runtime = (schemaVersion, attributes = {}) => ({
    sandboxClass: "gvisor",
    version: {
      schemaVersion,
      attributes: Object.entries(attributes).map(([key, value]) => ({ key, value })),
    },
  });
  const register = (berth: Berth, name, defaultRuntime, ...restorableRuntimes) =>
    berth.workerService.registerWorker({
      worker: { name },
      capacity: { actors: 4 },
      defaultRuntime,
      restorableRuntimes,
    });

  /** a1 is saved under v1 on x86. The one worker then moves to v2. */
  async function upgraded(berth: Berth, script = {}) {
    const agent = await berth.agent("w1", { script });
    await register(berth, "w1", runtime("v1", { arch: "x86" }));
    await berth.runnableTemplate();
    await berth.runningActor("a1");
    await register(berth, "w1", runtime("v2", { arch: "x86" }));
    await berth.suspend("a1");
    return agent;
  }

  test("needs a runtime with its schema and all of its attributes", async ({ berth }) => {
    await upgraded(berth);
    for (const [fits, ...runtimes] of [
      [false, runtime("v2", { arch: "x86" })],
      [false, runtime("v1")],
      [false, runtime("v1", { arch: "arm" }), runtime("v2", { arch: "x86" })],
      [true, runtime("v1", { arch: "x86", gpu: "yes" })],
      [true, runtime("v2"), runtime("v1", { arch: "x86" })],
    ]) {
      await register(berth, "w1", ...runtimes);
      expect(await exclusions(berth), JSON.stringify(runtimes)).toEqual(fits ? [] : ["1 RUNTIME"]);
    }
  });

  test("is dropped only if the caller allows it and no worker can restore it", async ({ berth }) => {
    const agent = await upgraded(berth);
    const request = { actor: ref("a1"), allowColdStart: true };
    expect(await berth.withoutWrites(() => refusal(berth.resume("a1")))).toMatchObject({
      code: "ResourceExhausted",
      message: expect.stringContaining("allow a cold start"),
    });
    expect((await berth.fleet.explainPlacement(request)).worker).toBe("w1");
    await berth.control.resumeActor(request);
    expect((await agent.sandboxOf("a1")).restore!.fidelity).toBe(VOLUMES);
    await berth.revert("a1");

    const able = await berth.agent("w2");
    await register(berth, "w2", runtime("v1", { arch: "x86" }));
    expect(hostOf((await berth.control.resumeActor(request)).actor!)).toBe("w2");
    expect((await able.sandboxOf("a1")).restore!.fidelity).toBe(MEMORY);
  });

  test("that turned out to hold only volumes fits any runtime", async ({ berth }) => {
    await upgraded(berth, { SAVED: { fidelity: VOLUMES } });
    expect(stateOf(await berth.resume("a1"))).toBe("RUNNING");
  });
});
