import { expect } from "vitest";
import { printed, rowsOf, test } from "./run-cli.js";

test("set quota changes only what it is given, and get shows it beside what is used", async ({ cli }) => {
  await cli("create worker w1");
  await cli("register worker w1 --sandbox-class gvisor --actors 4 --cpu 4 --resource nvidia.com/gpu=2");
  await cli("create template train --sandbox-class gvisor --cpu 500m --resource nvidia.com/gpu=1");
  await cli("create actor a1 --template train");
  await cli("resume actor a1");
  expect(await cli("set quota default --running 2 --actors 5 --cpu 1 --memory 0")).toEqual(
    printed("quota default set"),
  );
  await cli(
    "set quota default --actors unlimited --memory unlimited --resource nvidia.com/gpu=1 --no-tolerations",
  );
  expect(rowsOf(await cli("get quotas"))).toMatchObject([
    {
      NAME: "default",
      RUNNING: "1/2",
      ACTORS: "1",
      CPU: "500m/1",
      MEMORY: "0",
      OTHER: "nvidia.com/gpu=1/1",
      TOLERATIONS: "none",
    },
  ]);
  expect((await cli("describe worker w1")).stdout).toMatch(/nvidia.com\/gpu: +1\/2/);
  expect((await cli("usage --since 1d -o csv")).stdout).toMatch(
    /^atespace,since,until,actor_seconds,cpu_core_seconds,memory_byte_seconds.*\ndefault,\S+:00:00Z,\S+Z,\d+,/,
  );

  expect((await cli("set quota default")).code).toBe(2);
  expect((await cli("set quota default --memory 512m")).stderr).toContain("write 512Mi");
  expect((await cli("usage -a typo")).stderr).toContain("atespace typo does not exist");
  expect(await cli("delete quota default")).toEqual(printed("quota default deleted"));
});

test("top actors shows what agents measure, and names each actor that was not measured", async ({
  berth,
  cli,
}) => {
  await berth.agent("w1", { actors: 1, features: ["measure"] });
  await berth.runnableTemplate();
  await berth.runningActor("a1");
  await berth.agent("old");
  await berth.runningActor("a2");
  const result = await cli("top actors");
  expect(rowsOf(result)).toEqual([{ NAME: "a1", CPU: "250m", MEMORY: "64Mi", DISK: "1Mi", WORKER: "w1" }]);
  expect([result.code, result.stderr]).toEqual([
    1,
    "error: actor a2 was not measured: worker old has no agent that measures\n",
  ]);
});
