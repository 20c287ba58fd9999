import { expect } from "vitest";
import { SandboxGoal, SandboxPhase } from "../../src/index.js";
import { runCli } from "../cli/run-cli.js";
import { type Berth, test } from "../support/berth.js";
import { conditionsOf, stateOf } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";

/** Actor a1, paused on w1. */
async function paused(berth: Berth) {
  const agent = await berth.agent("w1");
  await berth.runnableTemplate();
  await berth.runningActor("a1");
  await berth.pause("a1");
  return agent;
}

test("a shutdown tells a waiting call that its operation goes on", async ({ berth }) => {
  await berth.restart({ timeLimits: { finishCallsMs: 50 } });
  const agent = await paused(berth);
  agent.hold();
  const resume = runCli("resume actor a1", { env: { BERTH_SERVER: berth.grpcAddress } });
  await agent.sandboxOf("a1");
  await berth.stop();
  expect(await resume).toMatchObject({ code: 1, stderr: expect.stringContaining("the operation goes on") });
});

test("a failed resume leaves a paused actor paused, and the next one restores the same snapshot", async ({
  berth,
}) => {
  const agent = await paused(berth);
  const [{ uuid }] = (await berth.getActor("a1")).status!.snapshots;
  agent.script.RUNNING = { phase: SandboxPhase.FAILED, reason: "ProbeFailed" };
  expect((await refusal(berth.resume("a1"))).message).toContain("left it SUSPENDED. ProbeFailed");
  expect(conditionsOf(await berth.getActor("a1"))).toEqual({
    Ready: "FALSE Paused",
    OperationFailed: "TRUE ProbeFailed",
  });
  agent.release();
  expect(stateOf(await berth.resume("a1"))).toBe("RUNNING");
  expect((await agent.sandboxOf("a1")).restore).toMatchObject({ uuid, local: true });
});

test("deleting the worker crashes an actor that is resuming from a pause there", async ({ berth }) => {
  const agent = await paused(berth);
  agent.hold();
  const resume = refusal(berth.resume("a1"));
  await agent.sandboxOf("a1");
  await berth.control.deleteWorker({ worker: { name: "w1" } });
  expect((await resume).message).toContain("left it CRASHED. WorkerDeleted");
  expect((await berth.getActor("a1")).status!.snapshots).toEqual([]);
});

test("waiting for a paused actor to be suspended fails once its suspend has", async ({ berth }) => {
  const agent = await paused(berth);
  const wait = () => runCli("wait actor a1 --for suspended", { env: { BERTH_SERVER: berth.grpcAddress } });
  agent.script.upload = { error: "bucket is gone" };
  expect(await outcome(berth.suspend("a1"))).toBe("OPERATION_FAILED");
  expect(await wait()).toMatchObject({ code: 1, stderr: expect.stringContaining("bucket is gone") });
  agent.release();
  await berth.suspend("a1");
  expect((await wait()).code).toBe(0);
});

test("an actor that is paused on a drained worker is told a way on that works", async ({ berth }) => {
  await paused(berth);
  await berth.control.drainWorker({ worker: { name: "w1" } });
  expect((await refusal(berth.resume("a1"))).message).toContain("suspend or revert it first");
  await berth.agent("w2");
  expect((await refusal(berth.resume("a1"))).message).toContain("suspend or revert it first");
  await berth.suspend("a1");
  expect(stateOf(await berth.resume("a1"))).toBe("RUNNING");
});

test("during a forced delete, news of the stop shows and late news of the start does not", async ({
  berth,
}) => {
  const agent = await paused(berth);
  agent.hold();
  const resume = outcome(berth.resume("a1"));
  await agent.sandboxOf("a1");
  const deletion = berth.deleteActor("a1", { anyState: true });
  const sandbox = await agent.sandboxOf("a1", "STOPPED");
  const readyAfter = async (reason: string, goal: SandboxGoal) => {
    agent.answer(sandbox, { phase: SandboxPhase.WORKING, reason, goal });
    await agent.caughtUp();
    return conditionsOf(await berth.getActor("a1")).Ready;
  };
  expect(await readyAfter("ProbePending", SandboxGoal.RUNNING)).toBe("FALSE Stopping");
  expect(await readyAfter("StopFailed", SandboxGoal.STOPPED)).toBe("FALSE StopFailed");
  agent.release();
  await Promise.all([resume, deletion]);
});
