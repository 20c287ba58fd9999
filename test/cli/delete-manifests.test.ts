import { expect } from "vitest";
import { poolWith } from "../support/capacity.js";
import { stateOf } from "../support/driver.js";
import { APPLY, directoryWith, docs } from "./apply-support.js";
import { test } from "./run-cli.js";

test("delete -f spares everything if an actor runs, and waits for a pool's members", async ({
  berth,
  cli,
  start,
}) => {
  const manifest = docs(
    "{kind: ActorTemplate, metadata: {name: web}, sandboxConfig: {sandboxClass: gvisor}, containers: [{name: a, image: web, wakeupProbe: {httpGet: {port: 80}}}]}",
    "{kind: WarmPool, metadata: {name: p}, actorTemplate: {name: web}, size: 1}",
    "{kind: Actor, metadata: {name: a}, actorTemplate: {name: web}}",
  );
  const directory = directoryWith({ "all.yaml": manifest });
  const agent = await berth.agent("w1");
  await cli(APPLY, manifest);
  await Promise.all([berth.resume("a"), poolWith(berth, { ready: 1 })]);
  expect(await berth.withoutWrites(() => cli(`delete -f ${directory}`))).toEqual({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(/actor a is RUNNING.*--any-state.*\nNothing was deleted/),
  });
  agent.hold();
  const deleting = start(`delete -f ${directory} --any-state`);
  await deleting.shows("is DELETING");
  expect(stateOf(await berth.getActor("a"))).toBe("RUNNING");
  agent.release();
  expect(await deleting.done).toMatchObject({
    code: 0,
    stdout: "warmpool p deleted\nactor a deleted\ntemplate web deleted\n",
  });
});
