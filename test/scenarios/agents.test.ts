import { expect } from "vitest";
import { SandboxGoal, SandboxPhase } from "../../src/index.js";
import { type Berth, test } from "../support/berth.js";
import { conditionsOf, hostOf, names, ref, stateOf } from "../support/driver.js";
import { outcome, refusal, tally } from "../support/refusals.js";
import { ScriptedAgent } from "../support/scripted-agent.js";

/** Each verb acts on the actor of its own name. `upload` is the suspend of a paused actor. */
const CALLS = {
  resume: "resumeActor",
  suspend: "suspendActor",
  pause: "pauseActor",
  upload: "suspendActor",
  revert: "revertActor",
  delete: "deleteActor",
};
const VERBS = Object.keys(CALLS);

async function actorForEachVerb(berth: Berth) {
  const agent = await berth.agent("w1", { actors: 6 });
  await berth.runnableTemplate();
  await Promise.all(VERBS.map((name) => (name === "resume" ? berth.actor(name) : berth.runningActor(name))));
  await berth.pause("upload");
  return agent;
}

const callEach = (berth: Berth, options = {}) =>
  Promise.all(
    VERBS.map((verb) => outcome(berth.control[CALLS[verb]]({ actor: ref(verb), anyState: true }, options))),
  );

/** Each actor's state, with the cause if its operation failed. */
async function endings(berth: Berth) {
  const { actors } = await berth.control.listActors({});
  return Object.fromEntries(
    actors.map((actor) => [
      actor.metadata!.name,
      `${stateOf(actor)} ${conditionsOf(actor).OperationFailed?.replace("TRUE ", "") ?? ""}`.trim(),
    ]),
  );
}

const inFlight = async (berth: Berth) => (await berth.metrics()).value("berth_operations_in_flight");
const FOUR_FAIL = [...Array(4).fill("OPERATION_FAILED"), "OK", "OK"];

test.for([
  ["fails", "Broken", "UploadFailed"],
  ["hangs", "DeadlineExceeded", "DeadlineExceeded"],
])(
  "every verb settles when the agent %s, and slots wait for the stop",
  async ([how, cause, uploadCause], { berth }) => {
    const agent = await actorForEachVerb(berth);
    // Only now are the deadlines short, so that none can catch the actors' arrangement. The grace sets their precision.
    await berth.restartInPlace({ operationTimeoutMs: how === "hangs" ? 500 : 60_000, workerGraceMs: 5000 });
    await agent.attach();
    const broken = { phase: SandboxPhase.FAILED, reason: "Broken" };
    if (how === "hangs") agent.hold();
    else agent.script = { RUNNING: broken, SAVED: broken, STOPPED: broken, upload: { error: "broken" } };

    const calls = callEach(berth);
    if (how === "fails") {
      // A stop that fails ends at its deadline, as one that hangs does. Here the second try works.
      await expect.poll(() => endings(berth)).toMatchObject({ revert: "REVERTING", delete: "DELETING" });
      for (const name of ["revert", "delete"]) agent.answer(await agent.sandboxOf(name, "STOPPED"));
    }
    expect(await calls).toEqual(FOUR_FAIL);
    expect(await endings(berth)).toEqual({
      resume: `CRASHED ${cause}`,
      suspend: `CRASHED ${cause}`,
      pause: `CRASHED ${cause}`,
      upload: `SUSPENDED ${uploadCause}`,
      revert: "SUSPENDED",
    });
    const releasing = (await berth.assignments("w1")).map((assignment) => assignment.releasing);
    expect(releasing).toEqual(Array(how === "hangs" ? 5 : 3).fill(true));
    await agent.caughtUp();
    agent.release();
    await expect.poll(() => berth.assignments("w1")).toEqual([]);
  },
);

test("every verb ends though its caller hangs up, and the server restarts", async ({ berth }) => {
  const agent = await actorForEachVerb(berth);
  agent.hold();
  const waitsEnded = async () =>
    (await berth.metrics()).value("ate_actor_lifecycle_operation_duration_seconds_count");
  const ended = await waitsEnded();
  const hangUp = new AbortController();
  const calls = callEach(berth, { signal: hangUp.signal });
  await expect.poll(() => inFlight(berth)).toBe(6);
  hangUp.abort();
  expect(await calls).not.toContain("OK");
  await expect.poll(waitsEnded).toBe(ended! + 6);

  await berth.restartInPlace();
  agent.script = {};
  await agent.attach();
  await expect
    .poll(() => endings(berth))
    .toEqual({
      resume: "RUNNING",
      suspend: "SUSPENDED",
      pause: "SUSPENDED",
      upload: "SUSPENDED",
      revert: "SUSPENDED",
    });
  expect(await berth.assignments("w1")).toHaveLength(1);
});

test("a full worker's agent restarts holding nothing, and the old process reports late", async ({
  berth,
}) => {
  const older = await berth.agent("w1", { actors: 2 });
  await berth.runnableTemplate();
  await Promise.all(["a1", "a2"].map((name) => berth.runningActor(name)));
  const sandbox = await older.sandboxOf("a1");
  const newer = new ScriptedAgent(berth.grpcAddress, "w1");
  await newer.attach();

  await berth.withoutWrites(async () => {
    older.answer(sandbox);
    expect(await outcome(older.ended)).toBe("AGENT_REPLACED");
    expect(await outcome(older.attach())).toBe("AGENT_REPLACED");
  });
  for (const name of ["a1", "a2"])
    expect((await berth.getActor(name)).status!.crash!.message).toContain("came back without");
  const { allocated, defaultRuntime } = (await berth.getWorker("w1")).status!;
  expect([allocated, defaultRuntime!.sandboxClass, newer.sandboxes.size]).toEqual([undefined, "gvisor", 0]);
  expect(hostOf(await berth.runningActor("a3"))).toBe("w1");
});

test("a worker that returns after its actor has moved is not its owner, and its snapshot is refused", async ({
  berth,
}) => {
  await berth.restart({ workerGraceMs: 1200 });
  const a = await berth.agent("a", { script: { SAVED: "hold" } });
  await berth.runnableTemplate();
  await berth.runningActor("a1");
  await berth.control.suspendActor({ actor: ref("a1"), noWait: true });
  const saving = await a.sandboxOf("a1", "SAVED");
  a.silent = true;
  await berth.actorIn("a1", "CRASHED");
  await Promise.all([berth.revert("a1"), berth.agent("b")]);
  const moved = await berth.resume("a1");
  expect(hostOf(moved)).toBe("b");

  a.silent = false;
  await a.attach({ sandboxIds: [saving.id] });
  expect(a.sent("sandbox").at(-1)).toMatchObject({ id: saving.id, goal: SandboxGoal.STOPPED });
  await expect.poll(() => a.sandboxes.size).toBe(0);
  a.answer(saving);
  await expect.poll(() => a.sent("refused")).toMatchObject([{ subject: saving.id }]);
  expect(await berth.getActor("a1")).toEqual(moved);
});

test("a worker that fails every start is benched, and its actors run elsewhere", async ({ berth }) => {
  // A benching lasts a third of this, and must outlast the test on a slow machine.
  await berth.restart({ workerGraceMs: 600_000 });
  const RUNNING = { phase: SandboxPhase.FAILED, workerFault: true, reason: "NoRuntime", message: "no runsc" };
  const broken = await berth.agent("broken", { actors: 1000, script: { RUNNING } });
  await Promise.all([
    berth.runnableTemplate(),
    ...names("w", 9).map((name) => berth.agent(name, { actors: 12 })),
  ]);
  const actors = await Promise.all(names("a", 100).map((name) => berth.runningActor(name)));
  expect(tally(actors.map(stateOf))).toEqual({ RUNNING: 100 });
  expect(actors.map(hostOf)).not.toContain("broken");
  expect(broken.sent("sandbox")).not.toEqual([]);
  const { conditions } = (await berth.getWorker("broken")).status!;
  expect(conditions).toContainEqual(expect.objectContaining({ type: "Benched", message: "no runsc" }));
  await expect.poll(() => berth.assignments("broken")).toEqual([]);
  await expect.poll(() => [...broken.sandboxes.values()]).toEqual([]);
});

test("a benched worker comes back by itself, and a start that works clears its record", async ({ berth }) => {
  await berth.restart({ workerGraceMs: 1200 });
  const RUNNING = { phase: SandboxPhase.FAILED, workerFault: true };
  const agent = await berth.agent("w1", { script: { RUNNING } });
  await berth.runnableTemplate();
  await berth.actor("a1");
  const benchings = async () => (await berth.getWorker("w1")).status!.agent!.benchings;
  expect(await outcome(berth.resume("a1"))).toBe("OPERATION_FAILED");
  expect(await benchings()).toBe(1);

  await berth.workerWith("w1", { Connected: "TRUE Attached" });
  agent.release();
  expect(hostOf(await berth.resume("a1"))).toBe("w1");
  expect(await benchings()).toBe(0);
});

test("the node is told to drop a paused actor that was deleted while it was away", async ({ berth }) => {
  const agent = await berth.agent("w1");
  await berth.runnableTemplate();
  await Promise.all(
    ["deleted", "kept"].map((name) => berth.runningActor(name).then(() => berth.pause(name))),
  );
  await berth.disconnect(agent);
  await berth.deleteActor("deleted");
  await berth.restartInPlace();
  await agent.attach();
  const { snapshots } = (await berth.getActor("kept")).status!;
  expect([...agent.localSnapshots.keys()]).toEqual([snapshots[0].uuid]);
});

test("the wait for an actor that never turns ready fails with the current reason", async ({ berth }) => {
  await berth.restart({ operationTimeoutMs: 500, workerGraceMs: 5000 });
  const RUNNING = { phase: SandboxPhase.WORKING, reason: "ProbePending", message: "status 503" };
  await berth.agent("w1", { script: { RUNNING } });
  const wakeupProbe = { httpGet: { port: 80 }, timeoutSeconds: 1 };
  await berth.runnableTemplate("web", { containers: [{ name: "main", image: "web:1", wakeupProbe }] });
  expect((await refusal(berth.runningActor("a1"))).message).toContain(
    "did not end within 1.5 s; last seen ProbePending: status 503",
  );
});
