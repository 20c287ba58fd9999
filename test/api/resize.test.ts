import { expect } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { test } from "../support/berth.js";
import { booked, BRISK, enqueue, resize, sizeOf } from "../support/capacity.js";
import { conditionsOf, hostOf, resources, stateOf } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";

const BEFORE = { cpu: "2", memory: "2Gi" };

/** The actor a1, running at the size BEFORE beside an agent that answers no resize by itself. */
async function running(berth) {
  const agent = await berth.agent("w1", { cpu: "4", memory: "4Gi", script: { resize: "hold" } });
  await berth.runnableTemplate("web", { resources: resources(BEFORE) });
  return { agent, actor: await berth.runningActor("a1") };
}

const sizesOf = ({ status }) => [sizeOf(status.desiredResources), sizeOf(status.appliedResources)];

test.for([
  ["a grow", { cpu: "3" }, { cpu: "3", memory: "2Gi" }],
  ["a shrink", { cpu: "1" }, BEFORE],
  ["one of each", { cpu: "3", memory: "1Gi" }, { cpu: "3", memory: "2Gi" }],
] as const)("%s books the larger size until the agent confirms", async ([, asked, meanwhile], { berth }) => {
  const { agent, actor } = await running(berth);
  const after = { ...BEFORE, ...asked };
  const resized = resize(berth, "a1", asked);
  const sandbox = await agent.resizeOf("a1");
  expect(sizeOf(sandbox.resources)).toEqual(after);
  expect(await booked(berth)).toEqual(meanwhile);
  const during = await berth.getActor("a1");
  expect(sizesOf(during)).toEqual([after, BEFORE]);
  expect(conditionsOf(during)).toEqual({ Ready: "TRUE Ready", Resizing: "TRUE Applying" });

  agent.answerResize(sandbox);
  expect(sizesOf(await resized)).toEqual([after, after]);
  expect(await booked(berth)).toEqual(after);
  expect((await resized).status!.workerAssignment).toEqual(actor.status.workerAssignment);

  await berth.suspend("a1");
  await berth.resume("a1");
  expect(await booked(berth)).toEqual(after);
  expect(sizeOf((await agent.sandboxOf("a1")).resources)).toEqual(after);
  const timed = { ate_actor_operation_name: "resize" };
  expect((await berth.metrics()).value("ate_actor_lifecycle_operation_duration_seconds_count", timed)).toBe(
    1,
  );
});

test("a waiter gets a shrink's room only once the agent has confirmed", async ({ berth }) => {
  const { agent } = await running(berth);
  await berth.actor("a2");
  await resize(berth, "a2", { cpu: "3" });
  const { placed } = await enqueue(berth, "a2");
  const resized = resize(berth, "a1", { cpu: "1" });
  const sandbox = await agent.resizeOf("a1");
  expect(stateOf(await berth.getActor("a2"))).toBe("SUSPENDED");
  agent.answerResize(sandbox);
  await resized;
  expect(hostOf(await placed)).toBe("w1");
});

test("a resize that the driver cannot do is rolled back with its reason", async ({ berth }) => {
  const { agent } = await running(berth);
  agent.script.resize = { error: "no cgroup" };
  expect(await refusal(resize(berth, "a1", { cpu: "4", memory: "1Gi" }))).toMatchObject({
    reason: "OPERATION_FAILED",
    message: expect.stringContaining("left it RUNNING. ResizeFailed: no cgroup"),
  });
  expect(await booked(berth)).toEqual(BEFORE);
  // A size of its own would outlast a change of template.
  expect(sizesOf(await berth.getActor("a1"))).toEqual([undefined, undefined]);

  agent.release();
  await resize(berth, "a1", { cpu: "3" });
  agent.script.resize = { error: "no cgroup" };
  expect(await outcome(resize(berth, "a1", { cpu: "4" }))).toBe("OPERATION_FAILED");
  const kept = { ...BEFORE, cpu: "3" };
  expect(sizesOf(await berth.getActor("a1"))).toEqual([kept, kept]);
});

test("an unanswered resize is undone, and its room is held until the agent confirms that", async ({
  berth,
}) => {
  const { agent } = await running(berth);
  await berth.restartInPlace({ ...BRISK, operationTimeoutMs: 300 });
  await agent.attach();
  expect((await refusal(resize(berth, "a1", { cpu: "4" }))).message).toContain("DeadlineExceeded");
  await agent.caughtUp();
  const [grow, undo] = agent.sent("sandbox").slice(-2);
  expect([grow, undo].map((each) => sizeOf(each.resources)!.cpu)).toEqual(["4", "2"]);

  agent.answerResize(grow);
  await agent.caughtUp();
  expect(await booked(berth)).toMatchObject({ cpu: "4" });
  agent.answerResize(undo);
  await expect.poll(() => booked(berth)).toEqual(BEFORE);
});

test("during a resize others are refused, and a crash keeps the old size", async ({ berth }) => {
  const { agent } = await running(berth);
  const resized = refusal(resize(berth, "a1", { cpu: "3" }));
  const sandbox = await agent.resizeOf("a1");
  expect(await outcome(resize(berth, "a1", { cpu: "4" }))).toBe("OPERATION_IN_FLIGHT");
  expect(await outcome(berth.suspend("a1"))).toBe("OPERATION_IN_FLIGHT");
  expect(stateOf(await berth.resume("a1"))).toBe("RUNNING");

  agent.answer(sandbox, { phase: SandboxPhase.FAILED, reason: "Exited" });
  expect((await resized).message).toContain("left it CRASHED");
  expect(await outcome(resize(berth, "a1", { cpu: "1" }))).toBe("WRONG_ACTOR_STATE");
  expect(sizesOf(await berth.revert("a1"))).toEqual([undefined, undefined]);
  await expect.poll(() => booked(berth)).toBeUndefined();
});

test("the same size, or a resize with the agent away, changes nothing", async ({ berth }) => {
  await berth.disconnect((await running(berth)).agent);
  await berth.withoutWrites(async () => {
    expect(await outcome(resize(berth, "a1", { cpu: "2000m" }))).toBe("OK");
    expect(await outcome(resize(berth, "a1", { cpu: "3" }))).toBe("WORKER_DISCONNECTED");
  });
});
