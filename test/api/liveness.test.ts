import { describe, expect } from "vitest";
import { type Berth, test } from "../support/berth.js";
import { conditionsOf, hostOf, stateOf } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";

const CONNECTED = { Connected: "TRUE Attached" };

/** Actor a1, running on w1. */
async function arrange(berth: Berth) {
  const agent = await berth.agent("w1");
  await berth.runnableTemplate();
  await berth.runningActor("a1");
  return agent;
}

test("a disconnected worker takes no actors at once, and keeps those that it has", async ({ berth }) => {
  const agent = await arrange(berth);
  const before = await berth.getActor("a1");
  await berth.disconnect(agent);
  expect(conditionsOf(await berth.getWorker("w1"))).toEqual({ Connected: "FALSE Disconnected" });
  expect(await outcome(berth.runningActor("a2"))).toBe("NO_MATCHING_WORKER");
  const scrape = await berth.metrics();
  expect([scrape.workersByState().unschedulable, scrape.value("berth_agents_attached")]).toEqual([1, 0]);

  await agent.attach();
  expect(hostOf(await berth.resume("a2"))).toBe("w1");
  expect(await berth.getActor("a1")).toEqual(before);
  expect((await berth.metrics()).value("berth_agents_attached")).toBe(1);
});

test("a forced delete does not wait for an absent agent, but the slot does", async ({ berth }) => {
  const agent = await arrange(berth);
  await berth.disconnect(agent);
  await berth.deleteActor("a1", { anyState: true });
  expect(await berth.assignments("w1")).toMatchObject([{ releasing: true }]);
  await agent.attach();
  await expect.poll(() => berth.assignments("w1")).toEqual([]);
});

describe("with a short grace period", () => {
  const workerGraceMs = 1200;
  test.override({ config: { workerGraceMs } });

  test("an absent worker's actors crash with their snapshots, and paused ones wait for it", async ({
    berth,
  }) => {
    const agent = await arrange(berth);
    const { snapshots } = (await berth.suspend("a1")).status!;
    await Promise.all([berth.resume("a1"), berth.runningActor("paused"), berth.runningActor("deleted")]);
    await berth.pause("paused");
    await berth.disconnect(agent);
    await berth.deleteActor("deleted", { anyState: true });

    const crashed = await berth.actorIn("a1", "CRASHED");
    expect(conditionsOf(crashed)).toEqual({ Ready: "FALSE WorkerLost" });
    expect(crashed.status!.snapshots).toEqual(snapshots);
    const worker = await berth.getWorker("w1");
    expect([conditionsOf(worker), worker.status!.allocated]).toEqual([
      { Connected: "FALSE Lost" },
      undefined,
    ]);

    await agent.attach();
    expect(stateOf(await berth.resume("paused"))).toBe("RUNNING");
  });

  test("heartbeats write nothing, and a stream without them is ended", async ({ berth }) => {
    const agent = await arrange(berth);
    // Coming back must call off the loss that the drop set going: eight beats are more than the grace.
    await agent.attach();
    await agent.caughtUp();
    const before = await berth.getWorker("w1");
    agent.heartbeatsSeen = 0;
    await berth.withoutWrites(() => expect.poll(() => agent.heartbeatsSeen).toBeGreaterThanOrEqual(8));
    expect(await berth.getWorker("w1")).toEqual(before);

    agent.silent = true;
    expect(await refusal(agent.ended)).toMatchObject({
      code: "Unavailable",
      message: expect.stringContaining("stopped sending heartbeats"),
    });
    await expect.poll(async () => conditionsOf(await berth.getWorker("w1"))).not.toEqual(CONNECTED);
  });
});

test("a lasting difference from the ledger is a condition and a discrepancy, until it ends", async ({
  berth,
}) => {
  const agent = await arrange(berth);
  const sandbox = await agent.sandboxOf("a1");
  await agent.caughtUp();
  /** Any heartbeat that the agent's own timer adds says the same. */
  async function report(id: string, heartbeats: number) {
    agent.sandboxes.clear();
    agent.sandboxes.set(id, sandbox);
    for (let sent = 0; sent < heartbeats; sent++)
      agent.send({ case: "heartbeat", value: { sandboxIds: [id] } });
    await agent.caughtUp();
    return conditionsOf(await berth.getWorker("w1"));
  }

  expect(await report("stray", 3)).toEqual({ ...CONNECTED, Drifted: "TRUE SandboxesDiffer" });
  const { discrepancies } = await berth.fleet.checkLedger({});
  expect(discrepancies).toMatchObject([{ subject: "worker w1" }]);
  expect(discrepancies[0].message).toMatch(new RegExp(`lacks .*${sandbox.id}.* not booked.*stray`));
  expect(await report(sandbox.id, 1)).toEqual(CONNECTED);
});

test("a difference that passes within three heartbeats is no drift", async ({ berth }) => {
  const agent = await berth.agent("w1");
  await berth.withoutWrites(async () => {
    for (const sandboxIds of [["stray"], ["stray"], [], ["stray"]])
      agent.send({ case: "heartbeat", value: { sandboxIds } });
    await agent.caughtUp();
  });
});
