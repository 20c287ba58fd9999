import { expect } from "vitest";
import { test } from "../support/berth.js";
import { stateOf } from "../support/driver.js";

test("an agent starts and saves an actor, across a restart of the server", async ({ berth }) => {
  const agent = await berth.agent("w1");
  await berth.runnableTemplate();
  expect(stateOf(await berth.runningActor("a1"))).toBe("RUNNING");
  await berth.restartInPlace();
  await agent.attach();
  await agent.caughtUp();
  expect((await berth.suspend("a1")).status!.snapshots).toMatchObject([{ generation: 1 }]);
  await berth.disconnect(agent);
});
