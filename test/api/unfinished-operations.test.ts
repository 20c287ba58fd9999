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
  const agent = await paused(berth);
  agent.hold();
  const resume = runCli("resume actor a1", { env: { BERTH_SERVER: berth.grpcAddress } });
  await agent.sandboxOf("a1");
  await berth.stop();
  expect(await resume).toMatchObject({ code: 1, stderr: expect.stringContaining("the operation goes on") });
});
