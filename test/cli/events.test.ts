import { expect } from "vitest";
import { printed, rowsOf, test } from "./run-cli.js";

test("events shows the latest, oldest first, and retire prints bare names", async ({ berth, cli }) => {
  await berth.registeredWorker("w1");
  await berth.template();
  await berth.runningActor("a1");
  await berth.registeredWorker("w2");
  expect(await cli("retire workers --sandbox-class gvisor --count 1")).toEqual(printed("w2"));
  expect((await cli("retire workers --sandbox-class gvisor --count 1")).stderr).toContain(
    "1 draining already, 1 hosting actors",
  );
  await cli("delete worker w1");

  const latest = await cli("events --tail 2");
  expect(rowsOf(latest)).toMatchObject([
    { ACTOR: "a1", WORKER: "w1", EVENT: "placed" },
    { ACTOR: "a1", EVENT: "crashed", WHY: "WorkerDeleted: worker w1 was deleted" },
  ]);
  expect(latest.stderr).toContain("raise --tail");
  expect(rowsOf(await cli("events worker w2")).map(({ EVENT }) => EVENT)).toEqual([
    "created",
    "registered",
    "retired",
  ]);
  expect((await cli("events actor nobody")).stderr).toBe("No events.\n");
});
