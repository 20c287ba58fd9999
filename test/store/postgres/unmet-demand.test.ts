import { expect } from "vitest";
import { startBerth, test } from "../../support/berth.js";
import { outcome } from "../../support/refusals.js";

test("every replica reports the refusals of all, until the replica that made them stops", async ({
  berth,
  database,
}) => {
  const unmet = (server: typeof berth) => async () =>
    (await server.metrics()).value("berth_unmet_demand", { resource: "slots" });
  const other = await startBerth({ db: database.location });
  await berth.template();
  for (const [server, name] of [
    [berth, "a0"],
    [other, "a1"],
    [other, "a2"],
  ] as const)
    expect(await outcome(server.runningActor(name))).toBe("NO_MATCHING_WORKER");
  for (const server of [berth, other]) await expect.poll(unmet(server)).toBe(3);
  await other.stop();
  await expect.poll(unmet(berth)).toBe(1);
});
