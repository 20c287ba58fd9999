import { expect } from "vitest";
import { resources } from "../support/driver.js";
import { printed, rowsOf, test } from "./run-cli.js";

test("resize shows the desired and applied sizes apart until the agent answers", async ({
  berth,
  cli,
  start,
}) => {
  const agent = await berth.agent("w1", { cpu: "4", memory: "4Gi", script: { resize: "hold" } });
  await berth.runnableTemplate("web", { resources: resources({ cpu: "1", memory: "1Gi" }) });
  await berth.runningActor("a1");
  expect(await cli("resize actor a1 --cpu 1")).toEqual(
    printed("actor a1 has that size already, from its template"),
  );

  const resize = start("resize actor a1 --cpu 2");
  await resize.shows("Applying: worker w1 is to resize it");
  expect(rowsOf(await cli("get actor a1 -o wide"))).toMatchObject([
    { REASON: "Resizing", DESIRED: "cpu=2,memory=1Gi", APPLIED: "cpu=1,memory=1Gi" },
  ]);
  expect((await cli("describe actor a1")).stdout).toMatch(/Desired size: +cpu=2,.*\nApplied size: +cpu=1,/);
  expect((await cli("explain actor a1")).stdout).toContain(
    "is cpu=2,memory=1Gi, and its applied size cpu=1,",
  );
  agent.answerResize(await agent.resizeOf("a1"));
  expect(await resize.done).toMatchObject({
    code: 0,
    stdout: "actor a1 resized to cpu=2,memory=1Gi on worker w1\n",
  });

  await berth.suspend("a1");
  expect(await cli("resize actor a1 --memory 2Gi")).toEqual(
    printed("actor a1 resized to cpu=2,memory=2Gi for its next resume"),
  );
});

test("a resize that does not fit, or that the driver refuses, fails with the reason", async ({
  berth,
  cli,
}) => {
  await berth.agent("w1", { cpu: "4", script: { resize: { error: "no cgroup" } } });
  await berth.runnableTemplate("web", { resources: resources({ cpu: "1" }) });
  await berth.runningActor("a1");
  for (const [cpu, why] of [
    ["8", "7 more cpu where 3 is free"],
    ["2", "ResizeFailed: no cgroup"],
  ]) {
    expect(await cli(`resize actor a1 --cpu ${cpu}`)).toEqual({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining(why),
    });
  }
  expect(rowsOf(await cli("top workers"))).toMatchObject([{ CPU: "1/4 (25%)" }]);
});
