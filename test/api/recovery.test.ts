import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { describe, expect, vi } from "vitest";
import {
  PlacementRule,
  reasonOf,
  RecoverySource,
  SalvageState,
  SandboxPhase,
  SnapshotFidelity,
} from "../../src/index.js";
import { type Berth, test } from "../support/berth.js";
import {
  BRISK,
  createPool,
  evacuate,
  evacuationWith,
  members,
  messageOf,
  poolWith,
} from "../support/capacity.js";
import { conditionsOf, hostOf, ref, stateOf } from "../support/driver.js";
import type { ScriptedAgent } from "../support/scripted-agent.js";

const features = ["salvage", "snapshot-streams"];
const { VOLUMES, MEMORY } = SnapshotFidelity;
const salvaging = ({ salvage }) =>
  salvage ? { snapshotUuid: salvage.uuid, snapshotUri: `test://${salvage.uuid}` } : {};

const recover = (berth: Berth, terms = {}) =>
  berth.client.recovery.recoverActor({ actor: ref("a"), ...terms });
const refusalOf = (call: Promise<unknown>) =>
  call.then(
    () => "none",
    (error) => `${reasonOf(error)}: ${error.rawMessage}`,
  );

async function salvageIs(berth: Berth, state: keyof typeof SalvageState) {
  await expect
    .poll(async () => (await berth.getActor("a")).status!.crash?.salvage?.state)
    .toBe(SalvageState[state]);
  return (await berth.getActor("a")).status!.crash!.salvage!;
}

/** An actor `a` that has one snapshot and runs again, on an agent that finds whatever is put in `whole`. */
async function running(berth: Berth, STOPPED: ScriptedAgent["script"]["STOPPED"] = salvaging) {
  await berth.runnableTemplate();
  const whole: object[] = [];
  const agent = await berth.agent("w", { features, script: { STOPPED, search: () => whole } });
  await berth.runningActor("a");
  const [first] = (await berth.suspend("a")).status!.snapshots;
  await berth.resume("a");
  const { id } = await agent.sandboxOf("a");
  const crash = async (output = "") => {
    agent.answer(await agent.sandboxOf("a"), {
      phase: SandboxPhase.FAILED,
      reason: "Exited",
      output: Buffer.from(output),
    });
    return berth.actorIn("a", "CRASHED");
  };
  const find = (...snapshots: { uuid: string; generation: number; fidelity?: number; ms?: number }[]) =>
    whole.splice(
      0,
      Infinity,
      ...snapshots.map(({ uuid, generation, fidelity = VOLUMES, ms = 0 }) => ({
        uuid,
        generation,
        fidelity,
        writeTime: timestampFromMs(ms),
      })),
    );
  return { agent, first, id, crash, find };
}

test("a crash keeps its worker and 64 KiB of output, until the actor has left it", async ({ berth }) => {
  const { crash, id } = await running(berth);
  expect((await crash(`${"x".repeat(70_000)}the error`)).status!.crash).toMatchObject({
    worker: "w",
    sandboxId: id,
  });
  const { output } = await berth.client.logs.getActorLogs({ actor: ref("a") });
  expect(Buffer.from(output).toString()).toBe(`${"x".repeat(65_536 - 9)}the error`);
  await berth.revert("a");
  await berth.resume("a");
  await crash();
  expect((await berth.client.logs.getActorLogs({ actor: ref("a") })).output).toHaveLength(0);
});

test("a recovery waits for the salvage, adopts it, and has the older snapshot swept", async ({ berth }) => {
  const { agent, first, id, crash, find } = await running(berth, "hold");
  await crash();
  find({ uuid: id, generation: 2 }, first);
  const recovery = recover(berth);
  const stopping = await agent.sandboxOf("a", "STOPPED");
  expect((await berth.getActor("a")).status!.snapshots).toEqual([first]);
  agent.answer(stopping, salvaging(stopping));
  const { actor, source } = await recovery;
  expect([stateOf(actor!), source, actor!.status!.crash]).toEqual([
    "SUSPENDED",
    RecoverySource.SALVAGE,
    undefined,
  ]);
  expect(actor!.status!.snapshots).toMatchObject([
    { uuid: id, generation: 2, fidelity: VOLUMES, store: "shared" },
  ]);
  expect(conditionsOf(actor!).StateLost).toBe("TRUE Crashed");
  await expect.poll(() => agent.sent("sweep")).toMatchObject([{ keepFromGeneration: 2 }]);
  expect((await berth.metrics()).text).toContain(
    'berth_salvages_total{ate_sandbox_class="gvisor",outcome="saved"} 1',
  );
  expect(await refusalOf(recover(berth))).toMatch(/^WRONG_ACTOR_STATE: .*only a CRASHED/);
});

test("a revert gives the salvage up, and a later recovery does not take it", async ({ berth }) => {
  const { agent, first, id, crash, find } = await running(berth);
  await crash();
  await salvageIs(berth, "SAVED");
  expect((await berth.revert("a")).status!.snapshots).toEqual([first]);
  agent.script.STOPPED = {};
  await berth.resume("a");
  await crash();
  await salvageIs(berth, "NONE");
  find({ uuid: id, generation: 2 }, first);
  const { actor, source } = await recover(berth);
  expect([source, actor!.status!.snapshots]).toEqual([RecoverySource.LAST_SNAPSHOT, [first]]);
});

describe("among whole snapshots, a recovery takes the one that was written last", () => {
  const [unknown, higher] = [
    { uuid: "unknown", generation: 7 },
    { uuid: "higher", generation: 9 },
  ];

  test.for([
    ["the last snapshot, over a higher generation", { last: 3, unknown: 2, higher: 1 }, "LAST_SNAPSHOT"],
    ["an unknown one, over a higher generation", { last: 1, unknown: 3, higher: 2 }, "FOUND"],
    ["the salvage, over a higher generation", { last: 1, salvage: 3, unknown: 2 }, "SALVAGE"],
    ["an unknown one, over the salvage", { last: 1, salvage: 2, unknown: 3 }, "FOUND"],
  ] as const)("%s", async ([, times, source], { berth }) => {
    const { first, id, crash, find } = await running(berth, "salvage" in times ? salvaging : {});
    await crash();
    const all = { last: first, salvage: { uuid: id, generation: 2 }, unknown, higher };
    find(...Object.entries(times).map(([name, ms]) => ({ ...all[name], ms })));
    const recovered = await recover(berth);
    const uuid = { LAST_SNAPSHOT: first.uuid, FOUND: "unknown", SALVAGE: id }[source];
    expect(recovered).toMatchObject({
      source: RecoverySource[source],
      actor: { status: { snapshots: [{ uuid }] } },
    });
  });

  test("in place of a salvage that is gone, only one that was written after the crash", async ({ berth }) => {
    const { crash, find } = await running(berth);
    await crash();
    find({ ...unknown, ms: 1 });
    expect(await refusalOf(recover(berth))).toMatch(/^NEWER_FILES_UNAVAILABLE: .*salvage is damaged or gone/);
    find({ ...unknown, ms: Date.now() + 1000 });
    expect((await recover(berth)).source).toBe(RecoverySource.FOUND);
  });
});

test("a salvage that no agent can check is adopted, and the older snapshot stays to fall back on", async ({
  berth,
}) => {
  const { agent, first, id, crash, find } = await running(berth);
  await crash();
  await salvageIs(berth, "SAVED");
  await berth.disconnect(agent);
  expect((await recover(berth)).actor!.status!.snapshots).toMatchObject([{ uuid: id }]);
  agent.script = {
    ...agent.script,
    RUNNING: { phase: SandboxPhase.FAILED, reason: "SnapshotDamaged" },
    STOPPED: {},
  };
  await agent.attach();
  await expect(berth.resume("a")).rejects.toThrow("SnapshotDamaged");
  await agent.caughtUp();
  expect(agent.sent("sweep")).toEqual([]);
  find(first);
  expect(await refusalOf(recover(berth))).toMatch(/^NEWER_FILES_UNAVAILABLE: .*only an earlier snapshot/);
  expect((await recover(berth, { allowOlder: true })).actor!.status!.snapshots).toMatchObject([
    { uuid: first.uuid },
  ]);
});

test.for([
  ["is damaged", VOLUMES, {}, /is damaged/],
  ["is not wanted", MEMORY, { withoutMemory: true }, /told to leave the memory out/],
] as const)(
  "if the last snapshot's memory %s, its volumes are kept and the loss is named",
  async ([, fidelity, terms, message], { berth }) => {
    const { agent, first, crash, find } = await running(berth, {});
    await crash();
    find({ ...first, fidelity });
    const { actor, source } = await recover(berth, terms);
    expect([source, first.fidelity]).toEqual([RecoverySource.LAST_SNAPSHOT, MEMORY]);
    expect(actor!.status!.snapshots).toEqual([{ ...first, fidelity: VOLUMES }]);
    expect(messageOf(actor!, "StateLost")).toMatch(message);
    await berth.resume("a");
    expect((await agent.sandboxOf("a")).restore).toMatchObject({ uuid: first.uuid, fidelity: VOLUMES });
  },
);

test("a salvage that failed is tried again, and given up only if the caller says so", async ({ berth }) => {
  const { agent, first, crash, find } = await running(berth, { message: "the files stay in /x: disk full" });
  await crash();
  expect((await salvageIs(berth, "FAILED")).message).toContain("/x");
  find(first);
  expect(await refusalOf(recover(berth))).toMatch(/^NEWER_FILES_UNAVAILABLE: .*stay in \/x.*allow_older/);
  expect(agent.sent("sandbox").filter(({ salvage }) => salvage)).toHaveLength(2);
  expect((await recover(berth, { allowOlder: true })).source).toBe(RecoverySource.LAST_SNAPSHOT);
  await agent.caughtUp();
  expect(agent.sent("sandbox").at(-1)).not.toHaveProperty("salvage");
});

test("with nothing whole a recovery is refused, and `empty` starts without a snapshot", async ({ berth }) => {
  const { agent, crash } = await running(berth, {});
  await crash();
  expect(await refusalOf(recover(berth))).toMatch(/^NO_SNAPSHOT/);
  expect((await recover(berth, { empty: true })).actor!.status!.snapshots).toEqual([]);
  await berth.resume("a");
  expect((await agent.sandboxOf("a")).restore).toBeUndefined();
});

test("a salvage that lands after its actor's deletion is swept", async ({ berth }) => {
  const { agent, crash } = await running(berth, "hold");
  await crash();
  const stopping = await agent.sandboxOf("a", "STOPPED");
  await berth.deleteActor("a");
  await expect.poll(() => agent.sent("sweep")).toHaveLength(1);
  agent.answer(stopping, salvaging(stopping));
  await expect.poll(() => agent.sent("sweep")).toHaveLength(2);
});

describe("when a worker is lost", () => {
  test.override({ config: { workerGraceMs: 1000 } });

  test("a recovery names it, and its agent is asked for the salvage when it is back", async ({ berth }) => {
    const { agent, first, id, find } = await running(berth);
    await berth.disconnect(agent);
    await berth.actorIn("a", "CRASHED");
    expect(await berth.assignments("w")).toEqual([]);
    expect(await refusalOf(recover(berth))).toMatch(
      /^NEWER_FILES_UNAVAILABLE: .*worker w, whose agent is away/,
    );
    find({ uuid: id, generation: 2 }, first);
    await agent.attach();
    expect((await recover(berth)).source).toBe(RecoverySource.SALVAGE);
    await expect.poll(() => agent.sandboxes.size).toBe(0);
  });

  test("the files of a pool's member are only to be removed", async ({ berth }) => {
    await berth.runnableTemplate();
    const agent = await berth.agent("w", { features, script: { STOPPED: "hold" } });
    await createPool(berth, 1);
    await poolWith(berth, { ready: 1 });
    const [member] = await members(berth);
    await berth.disconnect(agent);
    await expect.poll(() => members(berth)).toEqual([]);
    await agent.attach();
    expect((await agent.sandboxOf(member.metadata!.name, "STOPPED")).salvage).toBeUndefined();
  });

  test("an agent that comes back upgraded saves the files, with its own features and store", async ({
    berth,
  }) => {
    await berth.runnableTemplate();
    const agent = await berth.agent("w", { script: { STOPPED: salvaging } });
    await berth.runningActor("a");
    await berth.disconnect(agent);
    await salvageIs(berth, "PENDING");
    await agent.attach({ features, snapshotStore: "another" });
    expect((await salvageIs(berth, "SAVED")).snapshot).toMatchObject({
      features: ["snapshot-streams"],
      store: "another",
    });
    expect((await berth.getActor("a")).status).toMatchObject({
      snapshotFeatures: ["snapshot-streams"],
      snapshotStores: ["shared", "another"],
    });
  });

  test("an agent that comes back without the feature is named as the cause", async ({ berth }) => {
    await berth.runnableTemplate();
    const agent = await berth.agent("w");
    await berth.runningActor("a");
    await berth.disconnect(agent);
    await salvageIs(berth, "PENDING");
    await agent.attach();
    expect((await salvageIs(berth, "NONE")).message).toContain("lacks the feature salvage");
  });

  test("deleting it fails its salvage, which is given up only if the caller says so", async ({ berth }) => {
    const { agent } = await running(berth);
    await berth.disconnect(agent);
    await salvageIs(berth, "PENDING");
    await berth.control.deleteWorker({ worker: { name: "w" } });
    expect((await salvageIs(berth, "FAILED")).message).toContain("was deleted");
    expect(await refusalOf(recover(berth))).toMatch(
      /^NEWER_FILES_UNAVAILABLE: .*worker w was deleted.*allow_older/,
    );
    expect((await recover(berth, { allowOlder: true })).source).toBe(RecoverySource.LAST_SNAPSHOT);
  });
});

test("a save that keeps less is named by the answer, the evacuation and a metric, until one keeps all", async ({
  berth,
}) => {
  await berth.runnableTemplate();
  const SAVED = { fidelity: VOLUMES, reason: "CheckpointFailed", message: "a deleted file is open" };
  await berth.agent("w1", { script: { SAVED } });
  await berth.runningActor("a");
  const paused = await berth.pause("a");
  expect(conditionsOf(paused).StateLost).toBe("TRUE CheckpointFailed");
  expect(messageOf(paused, "StateLost")).toMatch(
    /keeps VOLUMES where its template prefers MEMORY.*deleted file/,
  );
  await berth.resume("a");

  await berth.agent("w2");
  await evacuate(berth, "w1");
  const losses = [{ actor: { name: "a" }, worker: "w2", message: expect.stringContaining("deleted file") }];
  await evacuationWith(berth, "w1", { state: "COMPLETE", moved: 1, movedWithLoss: 1, losses });
  expect((await berth.metrics()).text).toContain(
    'berth_state_losses_total{ate_sandbox_class="gvisor",reason="CheckpointFailed"} 2',
  );
  const whole = await berth.suspend("a");
  expect([whole.status!.snapshots[0].fidelity, conditionsOf(whole).StateLost]).toEqual([MEMORY, undefined]);
});

test("what a newer agent saved goes to, and is swept by, only an agent with its features", async ({
  berth,
}) => {
  await berth.runnableTemplate();
  const newer = await berth.agent("new", { features });
  await berth.runningActor("a");
  await berth.suspend("a");
  const older = await berth.agent("old");
  await berth.disconnect(newer);
  expect(await refusalOf(berth.resume("a"))).toMatch(
    /^NO_MATCHING_WORKER: .*upgrade an agent to one that has snapshot-streams/,
  );
  expect((await berth.explain("a")).exclusions.at(-1)).toMatchObject({
    rule: PlacementRule.FEATURE,
    workers: 1,
  });
  const queued = berth.control.resumeActor({ actor: ref("a"), queueSeconds: 60 });
  await newer.attach();
  expect(hostOf((await queued).actor!)).toBe("new");

  await berth.suspend("a");
  await berth.disconnect(newer);
  await berth.deleteActor("a");
  await older.caughtUp();
  expect(older.sent("sweep")).toEqual([]);
  // The first agent of a store is sent its sweeps at once, and a further one only at some later tick.
  await berth.disconnect(older);
  await newer.attach();
  await expect.poll(() => newer.sent("sweep").at(-1)).toMatchObject({ keepFromGeneration: 2 ** 31 - 1 });
});

test("an agent's warning is its worker's condition until one attaches without it", async ({ berth }) => {
  const agent = await berth.agent("w");
  await agent.attach({ warning: { reason: "RuntimeTooOld", message: "install a newer one" } });
  await berth.workerWith("w", { Connected: "TRUE Attached", Degraded: "TRUE RuntimeTooOld" });
  await agent.attach();
  await berth.workerWith("w", { Connected: "TRUE Attached" });
});

describe("with a short deadline", () => {
  test.override({ config: { ...BRISK, operationTimeoutMs: 1500 } });

  test("a save outlasts it for as long as it makes progress", async ({ berth }) => {
    await berth.runnableTemplate();
    const agent = await berth.agent("w", { script: { SAVED: "hold" } });
    for (const name of ["busy", "first", "second"]) await berth.runningActor(name);
    const suspend = (name: string) => berth.control.suspendActor({ actor: ref(name), noWait: true });
    await suspend("busy");
    const { id } = await agent.sandboxOf("busy", "SAVED");
    // Two deadlines pass, one after the other, both of which began later than its own.
    for (const name of ["first", "second"]) {
      await suspend(name);
      await vi.waitUntil(async () => {
        agent.send({ case: "progress", value: { subject: id } });
        return stateOf(await berth.getActor(name)) === "CRASHED";
      }, 20_000);
    }
    expect(stateOf(await berth.getActor("busy"))).toBe("SUSPENDING");
    await berth.actorIn("busy", "CRASHED");
  });

  test("so does a search, which is sent only once", async ({ berth }) => {
    const { agent, first, crash } = await running(berth, {});
    await crash();
    agent.script.search = "hold";
    const recovery = recover(berth);
    const { id } = await vi.waitUntil(() => agent.sent("search")[0], 20_000);
    // A search that began later, and makes no progress, runs out of time first.
    let refusal = "";
    void refusalOf(recover(berth)).then((text) => (refusal = text));
    await vi.waitUntil(() => (agent.send({ case: "progress", value: { subject: id } }), refusal), 20_000);
    expect(refusal).toContain("did not answer in time");
    const snapshot = { uuid: first.uuid, generation: first.generation, fidelity: MEMORY };
    agent.send({ case: "search", value: { id, snapshots: [{ snapshot, uri: "test://found" }] } });
    expect((await recovery).source).toBe(RecoverySource.LAST_SNAPSHOT);
    expect(agent.sent("search")).toHaveLength(2);
  });
});
