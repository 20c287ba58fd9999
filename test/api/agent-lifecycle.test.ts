import { describe, expect } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { type Berth, test } from "../support/berth.js";
import { conditionsOf, hostOf, ref, stateOf } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";

const VERBS = {
  resume: (berth: Berth, name) => berth.resume(name),
  suspend: (berth: Berth, name) => berth.suspend(name),
  pause: (berth: Berth, name) => berth.pause(name),
  revert: (berth: Berth, name) => berth.revert(name),
  delete: (berth: Berth, name) => berth.deleteActor(name),
  force: (berth: Berth, name) => berth.deleteActor(name, { anyState: true }),
};

/** An agent on w1, with an actor in a settled state. */
async function arrange(berth: Berth, state = "RUNNING") {
  const agent = await berth.agent("w1", { actors: 8 });
  await berth.runnableTemplate();
  await bring(berth, agent, "a1", state);
  return agent;
}

async function bring(berth: Berth, agent, name, state) {
  await (state === "SUSPENDED" ? berth.actor(name) : berth.runningActor(name));
  if (state === "paused") await berth.pause(name);
  if (state !== "CRASHED") return;
  agent.answer(await agent.sandboxOf(name), { phase: SandboxPhase.FAILED, reason: "Exited" });
  await berth.actorIn(name, "CRASHED");
}

const stateOrGone = (berth: Berth, name) => berth.getActor(name).then(stateOf, () => "gone");

const NO = "WRONG_ACTOR_STATE";

test.for([
  ["SUSPENDED", ["RUNNING", "SUSPENDED", "SUSPENDED", NO, "gone", "gone"]],
  ["paused", ["RUNNING", "SUSPENDED", "SUSPENDED", "SUSPENDED", "gone", "gone"]],
  ["RUNNING", ["RUNNING", "SUSPENDED", "SUSPENDED", "SUSPENDED", NO, "gone"]],
  ["CRASHED", [NO, NO, NO, "SUSPENDED", "gone", "gone"]],
])(
  "what resume, suspend, pause, revert, delete and a forced delete do from %s",
  async ([from, ends], { berth }) => {
    const agent = await berth.agent("w1", { actors: 8 });
    await berth.runnableTemplate();
    const results = Object.entries(VERBS).map(async ([name, call]) => {
      await bring(berth, agent, name, from);
      const result = await outcome(call(berth, name));
      return result === "OK" ? stateOrGone(berth, name) : result;
    });
    expect(await Promise.all(results)).toEqual(ends);
    await expect
      .poll(() => berth.assignments("w1"))
      .toHaveLength(ends.filter((end) => end === "RUNNING" || (end === NO && from === "RUNNING")).length);
  },
);

describe.for([
  ["resume", "SUSPENDED", "RESUMING", "Starting", "RUNNING"],
  ["suspend", "RUNNING", "SUSPENDING", "Saving", "SUSPENDED"],
  ["suspend", "paused", "SUSPENDING", "Uploading", "SUSPENDED"],
  ["pause", "RUNNING", "SUSPENDING", "Saving", "SUSPENDED"],
  ["revert", "RUNNING", "REVERTING", "Stopping", "SUSPENDED"],
  ["force", "RUNNING", "DELETING", "Stopping", "gone"],
] as const)("during a %s from %s", ([verb, from, between, reason, end]) => {
  test("the same verb joins, and any other is ABORTED", async ({ berth }) => {
    const agent = await arrange(berth, from);
    agent.hold();
    const first = VERBS[verb](berth, "a1");
    expect(conditionsOf(await berth.actorIn("a1", between))).toEqual({ Ready: `FALSE ${reason}` });

    const same = verb === "force" ? ["force", "delete"] : [verb];
    const joined = await berth.withoutWrites(async () => {
      const calls = same.map((each) => VERBS[each](berth, "a1"));
      for (const other of Object.keys(VERBS).filter((each) => each !== "force" && !same.includes(each))) {
        expect(await refusal(VERBS[other](berth, "a1")), other).toMatchObject({
          code: "Aborted",
          reason: "OPERATION_IN_FLIGHT",
        });
      }
      return calls;
    });
    agent.release();
    for (const actor of await Promise.all(joined)) expect(actor).toEqual(await first);
    expect(await stateOrGone(berth, "a1")).toBe(end);
  });

  if (verb === "force") return;
  test("a forced delete overtakes it, and its caller is told", async ({ berth }) => {
    const agent = await arrange(berth, from);
    agent.hold();
    const first = refusal(VERBS[verb](berth, "a1"));
    await berth.actorIn("a1", between);
    const deleted = VERBS.force(berth, "a1");
    expect(await first).toMatchObject({ code: "Aborted", message: expect.stringContaining("overtook") });
    agent.release();
    await deleted;
    expect(await berth.checkLedger()).toMatchObject({ actors: 0n, assignments: 0n });
  });
});

test("an actor is RUNNING only once its agent says that it is ready", async ({ berth }) => {
  const agent = await berth.agent("w1", { cpu: "2", script: { RUNNING: "hold" } });
  const template = await berth.runnableTemplate("web", {
    resources: { limits: [{ name: "cpu", quantity: "1" }] },
  });
  const { metadata } = await berth.actor("a1");
  const placed = await berth.control.resumeActor({ actor: ref("a1"), noWait: true });
  expect([placed.resumed, stateOf(placed.actor!), hostOf(placed.actor!)]).toEqual([true, "RESUMING", "w1"]);

  const sandbox = await agent.sandboxOf("a1");
  expect(sandbox).toMatchObject({ actorUid: metadata!.uid, template, resources: template.resources });
  expect(sandbox.restore).toBeUndefined();
  const progress = async (message) => {
    agent.answer(sandbox, { phase: SandboxPhase.WORKING, reason: "ProbePending", message });
    await agent.caughtUp();
    return (await berth.getActor("a1")).status!.conditions[0];
  };
  const first = await progress("refused");
  expect(first).toMatchObject({ type: "Ready", reason: "ProbePending", message: "refused" });
  await berth.withoutWrites(() => progress("refused"));
  expect(await progress("status 503")).toEqual({ ...first, message: "status 503" });

  agent.answer(sandbox, { address: "10.0.0.7:81" });
  const running = await berth.actorIn("a1", "RUNNING");
  expect(conditionsOf(running)).toEqual({ Ready: "TRUE Ready" });
  expect(running.status!.workerAssignment).toMatchObject({ address: "10.0.0.7:81", sandboxId: sandbox.id });
  expect((await berth.control.resumeActor({ actor: ref("a1") })).resumed).toBe(false);
  await berth.withoutWrites(async () => {
    agent.answer(sandbox, { address: "10.0.0.7:81" });
    await progress("late");
  });
});

test("a failed start crashes the actor, and its slot is booked until the stop is confirmed", async ({
  berth,
}) => {
  const RUNNING = { phase: SandboxPhase.FAILED, reason: "Exited", message: "exit status 3" };
  const agent = await berth.agent("w1", { actors: 1, script: { RUNNING, STOPPED: "hold" } });
  await berth.runnableTemplate();
  expect(await refusal(berth.runningActor("a1"))).toMatchObject({
    reason: "OPERATION_FAILED",
    message: expect.stringContaining("Exited: exit status 3"),
  });
  const crashed = await berth.getActor("a1");
  expect(crashed.status!.crash!.message).toBe("exit status 3");
  expect(conditionsOf(crashed)).toEqual({ Ready: "FALSE Exited", OperationFailed: "TRUE Exited" });
  expect(conditionsOf(await berth.getWorker("w1"))).toEqual({ Connected: "TRUE Attached" });
  expect((await berth.metrics()).value("ate_actor_crashes_total")).toBe(1);

  const reverted = await berth.revert("a1");
  expect([conditionsOf(reverted), reverted.status!.crash]).toEqual([{ Ready: "FALSE Suspended" }, undefined]);
  expect(await berth.assignments("w1")).toMatchObject([{ releasing: true }]);
  expect(await outcome(berth.resume("a1"))).toBe("FLEET_FULL");
  await agent.sandboxOf("a1", "STOPPED");
  agent.release();
  await agent.caughtUp();
  expect(stateOf(await berth.resume("a1"))).toBe("RUNNING");
});

test("a worker may ask to suspend only its own actor, and waits for the snapshot", async ({ berth }) => {
  await arrange(berth);
  await berth.agent("w2");
  const actorUid = (await berth.getActor("a1")).metadata!.uid;
  const ask = (name) =>
    berth.workerService.requestActorSuspend({ worker: { name }, actor: ref("a1"), actorUid });
  expect(await outcome(ask("w2"))).toBe("NOT_FOUND");
  expect((await ask("w1")).actor!.status!.snapshots).toHaveLength(1);
});

test("a template with no container is told so, unless a placement-only worker fits", async ({ berth }) => {
  await berth.agent("w1");
  await berth.template();
  await berth.actor("a1");
  expect(await berth.withoutWrites(() => refusal(berth.resume("a1")))).toMatchObject({
    code: "FailedPrecondition",
    reason: "TEMPLATE_HAS_NO_CONTAINER",
  });
  expect(await berth.explain("a1")).toMatchObject({ worker: "", refusalReason: "TEMPLATE_HAS_NO_CONTAINER" });

  await berth.registeredWorker("w2");
  // The second would prefer w1, which is then the emptier.
  for (const actor of [await berth.resume("a1"), await berth.runningActor("a2")])
    expect([hostOf(actor), conditionsOf(actor)]).toEqual(["w2", { Ready: "UNKNOWN NoAgent" }]);
});

test("deleting a worker settles each of its actors, answers their callers and ends the stream", async ({
  berth,
}) => {
  const agent = await arrange(berth);
  await berth.suspend("a1");
  await berth.resume("a1");
  const begun = { starting: "resume", waking: "resume", saving: "suspend", uploading: "suspend" };
  const stopping = { reverting: "revert", deleting: "force" };
  await berth.actor("starting");
  for (const name of ["paused", "waking", "uploading"]) await bring(berth, agent, name, "paused");
  for (const name of ["saving", "reverting", "deleting"]) await berth.runningActor(name);
  agent.hold();
  const calls = Object.entries({ ...begun, ...stopping }).map(([name, verb]) =>
    outcome(VERBS[verb](berth, name)),
  );
  await expect.poll(async () => (await berth.metrics()).value("berth_operations_in_flight")).toBe(6);

  await berth.control.deleteWorker({ worker: { name: "w1" } });
  expect(await Promise.all(calls)).toEqual([...Array(4).fill("OPERATION_FAILED"), "OK", "OK"]);
  expect((await refusal(agent.ended)).code).toBe("NotFound");
  for (const name of ["a1", "paused", ...Object.keys(begun)]) {
    const actor = await berth.getActor(name);
    expect([stateOf(actor), conditionsOf(actor).Ready], name).toEqual(["CRASHED", "FALSE WorkerDeleted"]);
    expect(actor.status!.snapshots, name).toHaveLength(name === "a1" ? 1 : 0);
  }
  expect([await stateOrGone(berth, "reverting"), await stateOrGone(berth, "deleting")]).toEqual([
    "SUSPENDED",
    "gone",
  ]);
});
