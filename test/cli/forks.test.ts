import { expect } from "vitest";
import { printed, rowsOf, test } from "./run-cli.js";

test("an actor is checkpointed, forked and tagged, and another tenant starts from the published tag", async ({
  berth,
  cli,
}) => {
  await berth.agent("w1", { features: ["shared-snapshots", "checkpoint"] });
  await berth.runnableTemplate();
  await berth.runningActor("a1");
  await berth.atespace("team");
  expect((await cli("checkpoint actor a1")).stdout).toMatch(/^actor a1 saved as snapshot .*memory/i);
  expect((await cli("fork actor a1 b1 b2")).stdout).toMatch(/^actor b1 .*w1.*\nactor b2 .*w1.*\n$/);

  expect((await cli("create tag base --actor a1")).stdout).toBe("tag base created\n");
  expect((await cli("create actor c1 -a team --from-tag default/base")).stderr).toContain("not published");
  expect(await cli("publish tag base")).toEqual(printed("tag base published"));
  expect(rowsOf(await cli("get tags"))).toMatchObject([{ NAME: "base", SCOPE: "PUBLISHED", ACTOR: "a1" }]);
  expect(await cli("create actor c1 -a team --from-tag default/base")).toEqual(printed("actor c1 created"));
  expect(await cli("delete tag base")).toEqual(printed("tag base deleted"));
  expect(await cli("check --snapshots")).toEqual(
    printed("the ledger agrees with the 2 snapshots in the stores"),
  );
});
