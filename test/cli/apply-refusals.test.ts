import { expect } from "vitest";
import {
  ACTOR,
  applied,
  APPLY,
  ATESPACE,
  docs,
  each,
  POLICY,
  POOL,
  QUOTA,
  TEMPLATE,
  WORKER,
} from "./apply-support.js";
import { printed, test } from "./run-cli.js";

test("whatever cannot be done is named with the way forward, and nothing is changed", async ({
  berth,
  cli,
}) => {
  await applied(berth, cli);
  await Promise.all([
    berth.registeredWorker("w1"),
    berth.template("web"),
    berth.template("next"),
    berth.template("vm", { sandboxClass: "microvm" }),
  ]);
  await Promise.all([berth.runningActor("busy"), berth.actor("idle")]);
  await cli("delete warmpool p -a team");
  const actor = (name, template) =>
    `{kind: Actor, metadata: {name: ${name}}, actorTemplate: {name: ${template}}}`;
  const cases = [
    [
      TEMPLATE.replace("web:1", "web:2").replace("[a, b]", "[b, a]"),
      /template team\/web: containers.app.image, containers.app.args: cannot change.*'berth rollout team\/web --to NEW'/,
    ],
    [`${WORKER}\nnodeName: n2`, /worker w: nodeName: cannot change.*delete it/],
    [ACTOR.replace("ttlSeconds: 3600", ""), /ttlSeconds: cannot be left out.*0 for never/],
    [`${ACTOR}\nsourceTag: {name: base}`, /sourceTag.name: cannot change/],
    [actor("busy", "next"), /while the actor is RUNNING.*berth rollout default\/web --to default\/next/],
    [actor("idle", "vm"), /is of class microvm/],
    [actor("idle", "absent"), /needs template default\/absent, which neither/],
    [POLICY.replace("name: a,", "name: b,"), /needs actor team\/b/],
    [QUOTA.replace("team", "absent"), /needs atespace absent/],
    [POOL.replace("size: 2", "size: 0"), /size: must be above 0/],
    [POOL.replace("size: 2", ""), /stdin:\d+: size: must be from 1/],
    ["metadata: {name: w2}", /stdin:4: kind: is required: write Atespace, /],
    ["kind: Namespace\nmetadata: {name: n}", /stdin:4: kind: must be Atespace, /],
    [docs(WORKER, WORKER), /an earlier worker has this name too/],
    [TEMPLATE.replace("interactive: true", "interactive: yes"), /interactive: must be true or false/],
  ] as const;
  await berth.withoutWrites(async () => {
    for (const [manifest, error] of cases) {
      const whole = docs("kind: Atespace\nmetadata: {name: fresh}", manifest);
      expect(await cli(APPLY, whole)).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(error) });
      expect(await cli(`${APPLY} --dry-run`, whole)).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(error),
      });
    }
  });
});

test("what only the server can refuse fails that object, and the command", async ({ cli }) => {
  expect(await cli(APPLY, docs(ATESPACE, `${QUOTA}\nactors: 0`, TEMPLATE, ACTOR, WORKER))).toEqual({
    code: 1,
    stdout: printed(...each("created").slice(0, 4)).stdout,
    stderr: expect.stringMatching(/quota[^]*1 of 5 objects failed/),
  });
});
