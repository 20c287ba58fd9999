import { describe, expect } from "vitest";
import { RecoverySource, SandboxPhase, SnapshotFidelity } from "../../src/index.js";
import { test } from "../support/berth.js";
import { messageOf } from "../support/capacity.js";
import { conditionsOf, ref, stateOf } from "../support/driver.js";
import { recover, refusalOf, running, salvageIs, salvaging } from "./crashes.js";

const { VOLUMES, MEMORY } = SnapshotFidelity;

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
