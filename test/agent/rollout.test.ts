import { readdirSync } from "node:fs";
import { expect } from "vitest";
import { runCli } from "../cli/run-cli.js";
import { claim, createPool, poolWith } from "../support/capacity.js";
import { conditionsOf, ref, stateOf } from "../support/driver.js";
import { COUNTER, test } from "./support.js";

const VOLUMES = ["data", "cache"].map((name) => ({ name, durableDir: {} }));

function template(berth, name: string, container: object = COUNTER) {
  return berth.runnableTemplate(name, {
    sandboxConfig: { sandboxClass: "process" },
    containers: [{ name: "app", ...container }],
    volumes: VOLUMES,
  });
}

const rollOut = (berth, line: string) =>
  runCli(`rollout ${line}`, { env: { BERTH_SERVER: berth.grpcAddress } });

test("a rollout keeps files and states, adds a volume, and puts back an actor that does not start", async ({
  berth,
  host,
}) => {
  await host.agent("w");
  await host.actor("a", COUNTER);
  await template(berth, "next");
  const spoil =
    "require('fs').writeFileSync(process.env.BERTH_VOLUME_DATA + '/count', '99'); process.exit(3)";
  await template(berth, "broken", { ...COUNTER, command: [process.execPath, "-e", spoil] });
  const all = ["a", "paused", "suspended"];
  for (const name of all.slice(1)) await berth.actor(name, { template: "a" });
  await Promise.all(all.map(async (name) => (await berth.resume(name), host.count(name))));
  await Promise.all([berth.pause("paused"), berth.suspend("suspended")]);

  expect(await rollOut(berth, "a --to broken")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/did not start on default\/broken[^]*running on default\/a again/),
  });
  expect(await host.count("a")).toBe(2);

  await createPool(berth, 1, { template: "a" });
  await poolWith(berth, { ready: 1 });
  expect(await rollOut(berth, "a --to next")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("[4/4]"),
  });
  const moved = await Promise.all(all.map((name) => berth.getActor(name)));
  expect(moved.map((actor) => conditionsOf(actor).Ready)).toEqual([
    "TRUE Ready",
    "FALSE Paused",
    "FALSE Suspended",
  ]);
  const { sandboxId } = moved[0].status!.workerAssignment!;
  expect(readdirSync(`${host.directory}/w/sandboxes/${sandboxId}/volumes/cache`)).toEqual([]);
  await Promise.all(all.map((name) => berth.resume(name)));
  expect(await Promise.all(all.map((name) => host.count(name)))).toEqual([3, 2, 2]);
  expect(await claim(berth, "c")).toMatchObject({ cold: false, actor: { actorTemplate: { name: "next" } } });
  await berth.control.deleteActorTemplate({ actorTemplate: ref("a") });
});

test("an actor that callers keep waking is moved all the same", async ({ berth, host }) => {
  await host.agent("w");
  await host.actor("a", COUNTER);
  await Promise.all([template(berth, "next"), berth.resume("a")]);
  let ended = false;
  const rollout = rollOut(berth, "a --to next").finally(() => (ended = true));
  while (!ended) await berth.client.access.enterActor({ actor: ref("a") });
  expect((await rollout).code).toBe(0);
  const actor = await berth.getActor("a");
  expect([stateOf(actor), actor.actorTemplate!.name, actor.status!.lastAssignedGeneration]).toEqual([
    "RUNNING",
    "next",
    1,
  ]);
});
