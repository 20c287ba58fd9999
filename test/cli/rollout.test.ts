import { expect } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { ROLLOUT_LABEL } from "../../src/model/template-swap.js";
import { createPool, poolWith } from "../support/capacity.js";
import { conditionsOf, names, ref, stateOf } from "../support/driver.js";
import { test } from "./run-cli.js";

const ROLLOUT = "rollout web --to next";
const FAILED = { phase: SandboxPhase.FAILED, reason: "Exited", message: "status 3" };

async function prepare(berth, running: string[], next = {}) {
  const [agent] = await Promise.all([
    berth.agent("w1", { actors: 16 }),
    berth.runnableTemplate(),
    berth.runnableTemplate("next", next),
  ]);
  for (const name of running) await berth.runningActor(name);
  return agent;
}

/** Each actor as `a next RUNNING`, with a star if a rollout has it labelled. */
async function fleet(berth) {
  const { actors } = await berth.control.listActors({});
  return actors.map(
    (actor) =>
      `${actor.metadata.name} ${actor.actorTemplate.name} ${stateOf(actor)}${ROLLOUT_LABEL in actor.labels ? "*" : ""}`,
  );
}

test("one actor goes first and then a few at a time, after the warning about memory", async ({
  berth,
  start,
}) => {
  const agent = await prepare(berth, names("a", 5));
  const saving = async () => (await fleet(berth)).filter((line) => line.includes("SUSPENDING"));
  agent.script.SAVED = "hold";
  const rollout = start(`${ROLLOUT} --parallel 2`);
  await rollout.shows("Memory is not kept");
  const first = await agent.sandboxOf("a0", "SAVED");
  expect(await saving()).toEqual(["a0 web SUSPENDING*"]);
  agent.answer(first);
  await Promise.all([agent.sandboxOf("a1", "SAVED"), agent.sandboxOf("a2", "SAVED")]);
  expect(await saving()).toHaveLength(2);
  agent.release();
  expect(await rollout.done).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(
      /^\[1\/5\] actor a0 moved, and running\n(.*\n){4}nothing is left on template default\/web\n$/,
    ),
  });
  expect(await fleet(berth)).toEqual(names("a", 5).map((name) => `${name} next RUNNING`));
});

test("a dry run, a template that does not fit and one that is missing change nothing", async ({
  berth,
  cli,
}) => {
  await prepare(berth, ["a"]);
  await Promise.all([berth.template("vm", { sandboxClass: "microvm" }), createPool(berth, 1)]);
  await poolWith(berth, { ready: 1 });
  await berth.withoutWrites(async () => {
    expect(await cli(`${ROLLOUT} --dry-run`)).toEqual({
      code: 0,
      stdout: "warmpool p would be moved\nactor a would be moved\n",
      stderr: expect.stringContaining("Memory is not kept"),
    });
    for (const [to, code, text] of [
      ["vm", 1, "actor a cannot be moved: template default/vm is of class microvm"],
      ["absent", 1, "template default/absent does not exist"],
      ["default/web", 2, "the same template"],
      ["next --parallel 0", 2, "from 1 to 64"],
    ] as const)
      expect(await cli(`rollout web --to ${to}`)).toEqual({
        code,
        stdout: "",
        stderr: expect.stringContaining(text),
      });
  });
});

test.for(["saving", "starting", "running"])(
  "a second run finishes an actor that was left %s",
  async (step, { berth, start }) => {
    const agent = await prepare(berth, ["a"]);
    const actor = ref("a");
    await berth.client.settings.configureActor({ actor, settings: { labels: { [ROLLOUT_LABEL]: "true" } } });
    if (step === "saving") agent.hold();
    await berth.control.suspendActor({ actor, nextTemplate: ref("next"), noWait: step === "saving" });
    if (step === "starting") agent.hold();
    if (step === "starting" || step === "running")
      await berth.control.resumeActor({ actor, noWait: step === "starting" });
    const rollout = start(ROLLOUT);
    if (step === "saving" || step === "starting") await rollout.shows("actor a is");
    agent.release();
    expect((await rollout.done).code).toBe(0);
    expect(await fleet(berth)).toEqual(["a next RUNNING"]);
  },
);

test("a run that times out during a save is finished by the next", async ({ berth, cli, start }) => {
  const agent = await prepare(berth, ["a"]);
  agent.hold();
  const rollout = start(`${ROLLOUT} --timeout 1s`);
  await agent.sandboxOf("a", "SAVED");
  expect((await rollout.done).code).toBe(1);
  agent.release();
  await expect.poll(() => fleet(berth)).toEqual(["a next SUSPENDED*"]);
  expect((await cli(ROLLOUT)).code).toBe(0);
  expect(await fleet(berth)).toEqual(["a next RUNNING"]);
});

test("an actor that fits no worker on the new template is put back, and the rest are left", async ({
  berth,
  cli,
}) => {
  await prepare(berth, ["a", "b"], { workerSelector: { matchLabels: { zone: "none" } } });
  await berth.actor("idle");
  expect(await cli(ROLLOUT)).toEqual({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(
      /did not start on default\/next.*running on default\/web again\nStopped after 0 of 3/,
    ),
  });
  expect(await fleet(berth)).toEqual(["a web RUNNING", "b web RUNNING", "idle web SUSPENDED"]);
  expect(conditionsOf(await berth.getActor("a"))).toEqual({ Ready: "TRUE Ready" });
});

test("a pool whose new members fail is put back before any actor is touched", async ({ berth, cli }) => {
  const agent = await prepare(berth, ["a"]);
  await createPool(berth, 3);
  await poolWith(berth, { ready: 3 });
  const before = await berth.getActor("a");
  agent.script.RUNNING = ({ template }) => (template!.metadata!.name === "next" ? FAILED : {});
  expect(await cli(ROLLOUT)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/is on default\/web again.*status 3/),
  });
  expect((await poolWith(berth, { ready: 3, outdated: 0 })).actorTemplate!.name).toBe("web");
  expect(await berth.getActor("a")).toEqual(before);
});

test("a crashed actor is named and fails the command, while other tenants' actors are moved", async ({
  berth,
  cli,
}) => {
  const agent = await prepare(berth, ["a"]);
  await berth.atespace("team");
  await berth.actor("team/b");
  agent.answer(await agent.sandboxOf("a"), FAILED);
  await berth.actorIn("a", "CRASHED");
  expect(await cli(ROLLOUT)).toEqual({
    code: 1,
    stdout: "[1/1] actor team/b moved, and still suspended\n",
    stderr: expect.stringContaining("error: actor default/a is CRASHED"),
  });
});
