import { expect } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { test as base } from "../support/berth.js";
import {
  BRISK,
  createPool,
  describeMove,
  enqueue,
  evacuate,
  evacuationWith,
  members,
  poolWith,
  readyIs,
  resize,
} from "../support/capacity.js";
import { hostOf, names, ref, stateOf } from "../support/driver.js";
import { setQuota } from "../support/quotas.js";
import { outcome } from "../support/refusals.js";

const test = base.extend({ config: BRISK });

/** The agent of w1, on which these actors run. */
async function source(berth, ...actors: string[]) {
  const [agent] = await Promise.all([berth.agent("w1", { actors: 8, cpu: "8" }), berth.runnableTemplate()]);
  await Promise.all(actors.map((name) => berth.runningActor(name)));
  return agent;
}

const hosts = (berth, ...actors) =>
  Promise.all(actors.map(async (name) => hostOf(await berth.getActor(name))));

test("a dry run counts the room that the others take, and changes nothing", async ({ berth }) => {
  await source(berth, "a", "b", "paused");
  await berth.pause("paused");
  await Promise.all([berth.agent("w2", { actors: 1 }), berth.agent("vm", { sandboxClass: "microvm" })]);
  const { plan } = await berth.withoutWrites(() => evacuate(berth, "w1", { dryRun: true }));
  expect(plan.map(describeMove)).toEqual(["a PLANNED w2", "b BLOCKED", "paused PLANNED"]);
  expect(plan[1].message).toContain("1 of another class, 1 unavailable, 1 without room for it");
  expect((await berth.explain("paused")).worker).toBe("w1");
  expect(await berth.assignments("w2")).toEqual([]);
});

test("it outlives a restart, makes paused actors durable, and has a pool replace its own", async ({
  berth,
}) => {
  const agent = await source(berth, "a", "paused");
  await Promise.all([berth.pause("paused"), createPool(berth, 1)]);
  await poolWith(berth, { ready: 1 });
  const target = await berth.agent("w2");
  agent.hold();
  await evacuate(berth, "w1");
  await evacuationWith(berth, "w1", { state: "RUNNING", remaining: 3 });
  expect((await berth.metrics()).value("berth_evacuations_running")).toBe(1);

  await berth.restartInPlace();
  await target.attach();
  await agent.attach();
  agent.release();
  await evacuationWith(berth, "w1", { state: "COMPLETE", moved: 1, remaining: 0 });
  expect((await berth.metrics()).value("berth_evacuations_running")).toBe(0);
  await expect.poll(async () => (await members(berth)).map(hostOf)).toEqual(["w2"]);
  expect(hostOf(await berth.resume("paused"))).toBe("w2");
});

test("those whose room vanished wait at the head of the queue, in their order", async ({ berth }) => {
  const agent = await source(berth, "a", "b");
  await berth.agent("w2", { actors: 2 });
  agent.hold();
  await evacuate(berth, "w1");
  await Promise.all([berth.runningActor("thief1"), berth.runningActor("thief2"), berth.actor("earlier")]);
  await enqueue(berth, "earlier");
  for (const name of ["a", "b"]) {
    agent.answer(await agent.sandboxOf(name, "SAVED"));
    await readyIs(berth, name, "FALSE Waiting");
  }
  expect((await evacuationWith(berth, "w1", { moves: ["a WAITING", "b WAITING"] })).a).toContain(
    "1 without room for it",
  );

  await berth.suspend("thief1");
  expect(await hosts(berth, "a", "b", "earlier")).toEqual(["w2", undefined, undefined]);
  await berth.suspend("thief2");
  await evacuationWith(berth, "w1", { state: "COMPLETE", moved: 2 });
});

test("each goes where it was planned to, so one that is saved early takes no other's room", async ({
  berth,
}) => {
  const agent = await source(berth, "large", "small");
  await Promise.all([resize(berth, "large", { cpu: "3" }), resize(berth, "small", { cpu: "1" })]);
  await berth.agent("narrow", { cpu: "1", labels: { kind: "narrow" } });
  await berth.runningActor("neighbour", { selector: { kind: "narrow" } });
  await berth.agent("wide", { cpu: "3" });
  agent.hold();
  await evacuate(berth, "w1");
  await evacuationWith(berth, "w1", { moves: ["large SUSPENDING wide", "small SUSPENDING narrow"] });

  agent.answer(await agent.sandboxOf("small", "SAVED"));
  await agent.caughtUp();
  agent.release();
  await agent.caughtUp();
  expect(await hosts(berth, "large", "small")).toEqual(["wide", "narrow"]);
});

test("a pool's replacement does not take the room of an actor that is being saved", async ({ berth }) => {
  const agent = await source(berth, "a");
  await createPool(berth, 1);
  await poolWith(berth, { ready: 1 });
  await berth.agent("w2", { actors: 1 });
  agent.script.SAVED = "hold";
  await evacuate(berth, "w1");
  await poolWith(berth, { ready: 0, Filled: "FALSE FleetFull" });

  await berth.agent("w3", { actors: 1 });
  await poolWith(berth, { ready: 1 });
  expect((await members(berth)).map(hostOf)).toEqual(["w3"]);
  agent.release();
  await evacuationWith(berth, "w1", { state: "COMPLETE", moved: 1 });
  expect(await hosts(berth, "a")).toEqual(["w2"]);
});

test("a pool that fills during a move keeps to its quota", async ({ berth }) => {
  const agent = await source(berth, "a");
  await berth.agent("w2", { actors: 8 });
  await setQuota(berth, "default", { actors: 3 });
  agent.script.SAVED = "hold";
  await evacuate(berth, "w1");
  await expect.poll(async () => stateOf(await berth.getActor("a"))).toBe("SUSPENDING");
  await createPool(berth, 5);
  await poolWith(berth, { ready: 2, Filled: "FALSE QuotaExceeded" });
  agent.release();
  await evacuationWith(berth, "w1", { state: "COMPLETE", moved: 1 });
});

test("an actor that its owner suspends during its move stays suspended", async ({ berth }) => {
  const agent = await source(berth, "a", "b");
  await berth.agent("w2", { actors: 2 });
  agent.hold();
  await evacuate(berth, "w1");
  await berth.control.suspendActor({ actor: ref("a"), noWait: true });
  agent.release();
  await evacuationWith(berth, "w1", { state: "COMPLETE", moved: 1 });
  expect(await hosts(berth, "a", "b")).toEqual([undefined, "w2"]);
});

test("an actor whose save fails is named and runs on, and a second call retries it", async ({ berth }) => {
  const agent = await source(berth, "a");
  await berth.agent("w2");
  agent.script.SAVED = { phase: SandboxPhase.SAVE_FAILED, reason: "DiskFull", message: "no space" };
  await evacuate(berth, "w1");
  const ended = { state: "INCOMPLETE", remaining: 1, moves: ["a BLOCKED"] };
  expect(await evacuationWith(berth, "w1", ended)).toEqual({ a: "DiskFull: no space" });
  expect(stateOf(await berth.getActor("a"))).toBe("RUNNING");

  agent.release();
  await evacuate(berth, "w1");
  await evacuationWith(berth, "w1", { state: "COMPLETE", moved: 1 });
});

test("an actor that crashes on its target is named, by a second call too, until it is dealt with", async ({
  berth,
}) => {
  await source(berth, "a");
  await berth.agent("w2", { script: { RUNNING: { phase: SandboxPhase.FAILED, reason: "Exited" } } });
  await evacuate(berth, "w1");
  const ended = { state: "INCOMPLETE", moved: 0, moves: ["a FAILED"] };
  expect((await evacuationWith(berth, "w1", ended)).a).toContain("Exited");
  await evacuate(berth, "w1");
  await evacuationWith(berth, "w1", ended);
  await berth.revert("a");
  await evacuate(berth, "w1");
  await evacuationWith(berth, "w1", { state: "COMPLETE" });
});

test("a second call resumes an actor that its target could not start", async ({ berth }) => {
  await source(berth, "a");
  const RUNNING = { phase: SandboxPhase.FAILED, reason: "NoDisk", workerFault: true };
  await berth.agent("w2", { script: { RUNNING } });
  await evacuate(berth, "w1");
  await evacuationWith(berth, "w1", { state: "INCOMPLETE", moves: ["a FAILED"] });
  await berth.client.capacity.cordonWorker({ worker: { name: "w2" } });
  await berth.agent("w3");
  await evacuate(berth, "w1");
  await evacuationWith(berth, "w1", { state: "COMPLETE", moved: 1 });
  expect(await hosts(berth, "a")).toEqual(["w3"]);
});

test("a move that has begun is followed to its end, past the deadline", async ({ berth }) => {
  await source(berth, "a", "b");
  const target = await berth.agent("w2", { actors: 1, script: { RUNNING: "hold" } });
  await evacuate(berth, "w1", { timeoutSeconds: 1 });
  await target.sandboxOf("a");
  // A later deadline, to know that the evacuation's has passed.
  await berth.actor("clock");
  await outcome(berth.control.resumeActor({ actor: ref("clock"), queueSeconds: 2 }));
  await evacuationWith(berth, "w1", { state: "RUNNING", moves: ["a RESUMING w2", "b BLOCKED"] });
  target.release();
  await evacuationWith(berth, "w1", { state: "INCOMPLETE", moved: 1, moves: ["b BLOCKED"] });
});

test("a blocked actor moves when room comes, and more move than go at once", async ({ berth }) => {
  await Promise.all([berth.template(), berth.registeredWorker("w1", { actors: 20 })]);
  await Promise.all(names("a", 20).map((name) => berth.runningActor(name)));
  await evacuate(berth, "w1");
  await evacuationWith(berth, "w1", { state: "RUNNING", moved: 0, remaining: 20 });
  await berth.registeredWorker("w2", { actors: 20 });
  await evacuationWith(berth, "w1", { state: "COMPLETE", moved: 20 });
  expect(await berth.assignments("w2")).toHaveLength(20);
});

test("it stops at 50 failed moves, so that a second call can retry every one", async ({ berth }) => {
  await Promise.all([berth.agent("source", { actors: 60 }), berth.runnableTemplate()]);
  await Promise.all(names("a", 60).map((name) => berth.runningActor(name)));
  await berth.agent("target", {
    actors: 200,
    script: { RUNNING: { phase: SandboxPhase.FAILED, reason: "Exited" } },
  });
  await evacuate(berth, "source");
  const messages = await evacuationWith(berth, "source", { state: "INCOMPLETE", remaining: 10 });
  expect(Object.keys(messages)).toHaveLength(50);
});
