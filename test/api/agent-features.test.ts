import { expect } from "vitest";
import { PlacementRule } from "../../src/index.js";
import { test } from "../support/berth.js";
import { hostOf, ref } from "../support/driver.js";
import { features, refusalOf } from "./crashes.js";

test("what a newer agent saved goes to, and is swept by, only an agent with its features", async ({
  berth,
}) => {
  await berth.runnableTemplate();
  const newer = await berth.agent("new", { features });
  await berth.runningActor("a");
  await berth.suspend("a");
  const older = await berth.agent("old");
  await berth.disconnect(newer);
  expect(await refusalOf(berth.resume("a"))).toMatch(
    /^NO_MATCHING_WORKER: .*upgrade an agent to one that has snapshot-streams/,
  );
  expect((await berth.explain("a")).exclusions.at(-1)).toMatchObject({
    rule: PlacementRule.FEATURE,
    workers: 1,
  });
  const queued = berth.control.resumeActor({ actor: ref("a"), queueSeconds: 60 });
  await newer.attach();
  expect(hostOf((await queued).actor!)).toBe("new");

  await berth.suspend("a");
  await berth.disconnect(newer);
  await berth.deleteActor("a");
  await older.caughtUp();
  expect(older.sent("sweep")).toEqual([]);
  // The first agent of a store is sent its sweeps at once, and a further one only at some later tick.
  await berth.disconnect(older);
  await newer.attach();
  await expect.poll(() => newer.sent("sweep").at(-1)).toMatchObject({ keepFromGeneration: 2 ** 31 - 1 });
});

test("an agent's warning is its worker's condition until one attaches without it", async ({ berth }) => {
  const agent = await berth.agent("w");
  await agent.attach({ warning: { reason: "RuntimeTooOld", message: "install a newer one" } });
  await berth.workerWith("w", { Connected: "TRUE Attached", Degraded: "TRUE RuntimeTooOld" });
  await agent.attach();
  await berth.workerWith("w", { Connected: "TRUE Attached" });
});
