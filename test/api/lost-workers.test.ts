import { expect } from "vitest";
import { RecoverySource } from "../../src/index.js";
import { test as base } from "../support/berth.js";
import { createPool, members, poolWith } from "../support/capacity.js";
import { features, recover, refusalOf, running, salvageIs, salvaging } from "./crashes.js";

const test = base.extend({ config: { workerGraceMs: 1000 } });

test("a recovery names a lost worker, whose agent is asked for the salvage when it is back", async ({
  berth,
}) => {
  const { agent, first, id, find } = await running(berth);
  await berth.disconnect(agent);
  await berth.actorIn("a", "CRASHED");
  expect(await berth.assignments("w")).toEqual([]);
  expect(await refusalOf(recover(berth))).toMatch(
    /^NEWER_FILES_UNAVAILABLE: .*worker w, whose agent is away/,
  );
  find({ uuid: id, generation: 2 }, first);
  await agent.attach();
  expect((await recover(berth)).source).toBe(RecoverySource.SALVAGE);
  await expect.poll(() => agent.sandboxes.size).toBe(0);
});

test("the files of a pool's member on a lost worker are only to be removed", async ({ berth }) => {
  await berth.runnableTemplate();
  const agent = await berth.agent("w", { features, script: { STOPPED: "hold" } });
  await createPool(berth, 1);
  await poolWith(berth, { ready: 1 });
  const [member] = await members(berth);
  await berth.disconnect(agent);
  await expect.poll(() => members(berth)).toEqual([]);
  await agent.attach();
  expect((await agent.sandboxOf(member.metadata!.name, "STOPPED")).salvage).toBeUndefined();
});

test("an agent that comes back upgraded saves the files, with its own features and store", async ({
  berth,
}) => {
  await berth.runnableTemplate();
  const agent = await berth.agent("w", { script: { STOPPED: salvaging } });
  await berth.runningActor("a");
  await berth.disconnect(agent);
  await salvageIs(berth, "PENDING");
  await agent.attach({ features, snapshotStore: "another" });
  expect((await salvageIs(berth, "SAVED")).snapshot).toMatchObject({
    features: ["snapshot-streams"],
    store: "another",
  });
  expect((await berth.getActor("a")).status).toMatchObject({
    snapshotFeatures: ["snapshot-streams"],
    snapshotStores: ["shared", "another"],
  });
});

test("an agent that comes back without the feature is named as the cause", async ({ berth }) => {
  await berth.runnableTemplate();
  const agent = await berth.agent("w");
  await berth.runningActor("a");
  await berth.disconnect(agent);
  await salvageIs(berth, "PENDING");
  await agent.attach();
  expect((await salvageIs(berth, "NONE")).message).toContain("lacks the feature salvage");
});

test("deleting a lost worker fails its salvage, which is given up only if the caller says so", async ({
  berth,
}) => {
  const { agent } = await running(berth);
  await berth.disconnect(agent);
  await salvageIs(berth, "PENDING");
  await berth.control.deleteWorker({ worker: { name: "w" } });
  expect((await salvageIs(berth, "FAILED")).message).toContain("was deleted");
  expect(await refusalOf(recover(berth))).toMatch(
    /^NEWER_FILES_UNAVAILABLE: .*worker w was deleted.*allow_older/,
  );
  expect((await recover(berth, { allowOlder: true })).source).toBe(RecoverySource.LAST_SNAPSHOT);
});
