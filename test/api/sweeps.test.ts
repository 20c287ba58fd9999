import { expect } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { test } from "../support/berth.js";
import { outcome } from "../support/refusals.js";

test("deleting an actor whose first save was cut short sweeps the store that it was writing to", async ({
  berth,
}) => {
  const agent = await berth.agent("w1", { script: { SAVED: { phase: SandboxPhase.FAILED } } });
  await berth.runnableTemplate();
  const { metadata } = await berth.runningActor("a1");
  expect(await outcome(berth.suspend("a1"))).toBe("OPERATION_FAILED");
  await berth.deleteActor("a1");
  await agent.caughtUp();
  expect(agent.sent("sweep")).toMatchObject([{ actorUid: metadata!.uid }]);
});

test("a sweep that found no agent goes to the first one that attaches", async ({ berth }) => {
  const agent = await berth.agent("w1");
  await berth.runnableTemplate();
  await berth.runningActor("a1");
  await berth.suspend("a1");
  await berth.disconnect(agent);
  await berth.deleteActor("a1");
  await agent.attach();
  await agent.caughtUp();
  expect(agent.sent("sweep")).not.toEqual([]);
});
