import { expect, onTestFinished, vi } from "vitest";
import { ReconnectStorm } from "../../src/control/agents/reconnect-storm.js";
import { startBerth, test } from "../support/berth.js";
import { conditionsOf, names } from "../support/driver.js";
import { ScriptedAgent } from "../support/scripted-agent.js";

test("a storm takes many different agents, and then waits a while for stragglers", () => {
  const storm = new ReconnectStorm();
  for (const worker of [...names("w", 49), ...Array(100).fill("w0")])
    storm.attached({ worker, incarnation: 1n });
  expect(storm.tick()).toBe(false);
  storm.attached({ worker: "another", incarnation: 1n });
  const ticks = Array.from({ length: 16 }, () => {
    storm.attached({ worker: "flapping", incarnation: 1n });
    return storm.tick();
  });
  expect(ticks).toEqual([...Array(4 + 10).fill(true), false, false]);
});

const TICK_MS = 1000;
const GRACE_TICKS = 10;
/** How long one visit of the crowd keeps a storm going. */
const STORM_TICKS = 14;

test.for([
  ["agents that come back put off a worker's loss for five more grace periods", true, 6 * GRACE_TICKS],
  ["agents that attach for the first time do not put it off", false, GRACE_TICKS],
] as const)("%s", async ([, returning, ticksExpected], { database }) => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval", "performance"] });
  onTestFinished(() => void vi.useRealTimers());
  const berth = await startBerth({ db: database.location, workerGraceMs: GRACE_TICKS * TICK_MS });
  const crowd = names("crowd", 50).map((name) => new ScriptedAgent(berth.grpcAddress, name));
  await Promise.all(crowd.map(({ worker }) => berth.worker(worker)));
  const visit = () => Promise.all(crowd.map((agent) => agent.attach().then(() => agent.drop())));
  if (returning) await visit();
  (await berth.agent("w1")).drop();
  const connected = async () => conditionsOf(await berth.getWorker("w1")).Connected;
  // A poll would move the fake clock.
  while ((await connected()) === "TRUE Attached");

  let ticks = 0;
  while ((await connected()) !== "FALSE Lost" && ticks < 8 * GRACE_TICKS) {
    if (ticks % STORM_TICKS === 0 && (returning || ticks === 0)) await visit();
    vi.advanceTimersByTime(TICK_MS);
    ticks++;
    // A tick makes two commits, one after the other, and each of these writes waits behind one of them.
    for (const step of ["renewal", "work"]) await berth.worker(`${step}-${ticks}`);
  }
  // The first tick only starts the stored clock.
  expect(ticks).toBe(ticksExpected + 1);
});
