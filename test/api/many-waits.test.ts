import { expect, onTestFinished } from "vitest";
import { test } from "../support/berth.js";
import { names, ref } from "../support/driver.js";

// Node warns of an eleventh listener on standard error, which would put a line that is not JSON in the server's log.
test("a fork or a measurement that waits for many agents brings no warning from Node", async ({ berth }) => {
  const warnings: Error[] = [];
  const note = (warning: Error) => warnings.push(warning);
  process.on("warning", note);
  onTestFinished(() => void process.off("warning", note));
  const features = ["shared-snapshots", "measure"];
  const forks = names("b", 11);
  const agents = await Promise.all(names("w", 11).map((name) => berth.agent(name, { features, actors: 1 })));
  await berth.runnableTemplate();
  await berth.runningActor("a1");
  await berth.suspend("a1");

  for (const agent of agents) agent.hold();
  const forked = berth.client.snapshots.forkActor({ actor: ref("a1"), names: forks });
  await expect.poll(() => agents.filter(({ sandboxes }) => sandboxes.size > 0)).toHaveLength(11);
  for (const agent of agents) agent.release();
  await forked;
  const { actors } = await berth.client.usage.measureActors({ atespace: "default", names: forks });
  expect(actors.filter(({ use }) => use)).toHaveLength(11);
  expect(warnings).toEqual([]);
});
