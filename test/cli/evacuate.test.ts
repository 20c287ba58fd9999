import { expect } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { hostOf } from "../support/driver.js";
import { rowsOf, test } from "./run-cli.js";

/** Actors a1 and a2 on w1, and w2 with this many slots. */
async function twoWorkers(berth, slots: number, script = {}) {
  const source = await berth.agent("w1");
  await berth.runnableTemplate();
  for (const name of ["a1", "a2"]) await berth.runningActor(name);
  await berth.agent("w2", { actors: slots, script });
  return source;
}

test("a dry run prints where each actor would go, and changes nothing", async ({ berth, cli }) => {
  await twoWorkers(berth, 1);
  const result = await berth.withoutWrites(() => cli("drain worker w1 --evacuate --dry-run"));
  expect(rowsOf(result)).toMatchObject([
    { NAME: "a1", STATE: "PLANNED", TO: "w2" },
    { NAME: "a2", STATE: "BLOCKED", MESSAGE: expect.stringContaining("1 without room for it") },
  ]);
  expect(result).toMatchObject({ code: 1, stderr: "error: 1 actor would stay on worker w1\n" });
  await berth.register("w2", { actors: 2 });
  const { code, stdout } = await cli("drain worker w1 --evacuate --dry-run -o json");
  expect([code, JSON.parse(stdout).plan.map(({ worker }) => worker)]).toEqual([0, ["w2", "w2"]]);
});

test("an evacuation shows its progress, and ends once the actors run elsewhere", async ({
  berth,
  cli,
  start,
}) => {
  const source = await twoWorkers(berth, 2);
  source.hold();
  const drain = start("drain worker w1 --evacuate");
  await drain.shows("If this command is interrupted the evacuation goes on");
  await drain.shows("actor default/a2 is SUSPENDING (to worker w2)\nworker w1: 0 moved, 2 remaining");
  expect(rowsOf(await cli("get worker w1"))).toMatchObject([{ STATE: "DRAINING,Evacuating" }]);
  expect((await cli("describe worker w1")).stdout).toMatch(
    /RUNNING: 0 moved, 2 remaining.*a1 +SUSPENDING +w2/s,
  );
  source.release();
  expect(await drain.done).toMatchObject({ code: 0, stdout: "worker w1 evacuated: 2 actors moved\n" });
  expect(hostOf(await berth.getActor("a2"))).toBe("w2");
});

test("an evacuation names what stays at --timeout, and a second one moves it", async ({ berth, cli }) => {
  await twoWorkers(berth, 0);
  const result = await cli("drain worker w1 --evacuate --timeout 1s");
  expect(rowsOf(result)).toMatchObject(
    ["a1", "a2"].map((NAME) => ({
      NAME,
      STATE: "BLOCKED",
      MESSAGE: expect.stringContaining("1 without room for it"),
    })),
  );
  expect(result).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("incomplete: 0 moved, 2 remaining."),
  });
  await berth.register("w2", { actors: 2 });
  expect(await cli("drain worker w1 --evacuate")).toMatchObject({
    code: 0,
    stdout: "worker w1 evacuated: 2 actors moved\n",
  });
});

test("an evacuation fails if an actor does not start on its new worker", async ({ berth, cli }) => {
  await twoWorkers(berth, 2, {
    RUNNING: { phase: SandboxPhase.FAILED, reason: "Exited", message: "status 3" },
  });
  await berth.suspend("a2");
  const result = await cli("drain worker w1 --evacuate");
  expect(rowsOf(result)).toMatchObject([
    { NAME: "a1", STATE: "FAILED", MESSAGE: expect.stringContaining("status 3") },
  ]);
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("1 failed") });
});

test("an evacuation fails if its worker is deleted", async ({ berth, cli, start }) => {
  await twoWorkers(berth, 0);
  const drain = start("drain worker w1 --evacuate");
  await drain.shows("BLOCKED");
  await cli("delete worker w1");
  expect(await drain.done).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("w1 was deleted before"),
  });
});
