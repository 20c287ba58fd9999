import { expect } from "vitest";
import { conditionsOf } from "../support/driver.js";
import { rowsOf, test } from "./run-cli.js";

test("a queued resume says why it waits, and is placed when room comes", async ({ berth, cli, start }) => {
  await berth.registeredWorker("w1", { actors: 1 });
  await berth.template();
  await berth.runningActor("a0");
  await berth.actor("a1");
  const resume = start("resume actor a1 --queue --no-wait");
  await resume.shows("actor a1 is SUSPENDED (Waiting: 0 of 1 workers fit: 1 without room for it");
  expect(rowsOf(await cli("get actor a1"))).toMatchObject([{ REASON: "Waiting" }]);
  expect((await cli("explain actor a1")).stdout).toContain("it is waiting in the queue");
  await berth.suspend("a0");
  expect(await resume.done).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("placed on worker w1"),
  });
});

test("a queued resume has left the queue when it fails at --timeout", async ({ berth, cli }) => {
  await berth.template();
  await berth.actor("a1");
  expect(await cli("resume actor a1 --queue --timeout 200ms")).toEqual({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("error: after 1 s in the queue, 0 of 0 workers fit"),
  });
  expect(conditionsOf(await berth.getActor("a1")).Ready).not.toContain("Waiting");
});
