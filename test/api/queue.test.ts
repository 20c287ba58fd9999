import { expect } from "vitest";
import { startBerth, test as base } from "../support/berth.js";
import { BRISK, enqueue, messageOf, readyIs, resize } from "../support/capacity.js";
import { conditionsOf, hostOf, names, ref, stateOf } from "../support/driver.js";
import { GPU } from "../support/quotas.js";
import { outcome, refusal, tally } from "../support/refusals.js";

const test = base.extend({ config: BRISK });

/** One slot, which `holder` has taken, and some more actors. */
async function fullFleet(berth, ...actors: string[]) {
  await Promise.all([berth.template(), berth.registeredWorker("w1", { actors: 1 })]);
  await Promise.all([berth.runningActor("holder"), ...actors.map((name) => berth.actor(name))]);
}

test("the commit that frees a slot gives it to the first comer, whatever its shape", async ({ berth }) => {
  await fullFleet(berth, "c", "a", "jumper");
  await berth.updateWorker("w1", { labels: { zone: "a" } });
  await berth.actor("b", { selector: { zone: "a" } });
  await berth.actor("misfit", { selector: { zone: "none" } });
  const calls = {};
  for (const name of ["misfit", "c", "b", "a"]) calls[name] = await enqueue(berth, name);

  let holder = "holder";
  for (const next of ["c", "b", "a"]) {
    const [, jumped] = await Promise.all([berth.suspend(holder), outcome(berth.resume("jumper"))]);
    expect(jumped).toBe("FLEET_FULL");
    expect(stateOf(await berth.getActor(next))).toBe("RUNNING");
    expect(hostOf(await calls[next].placed)).toBe("w1");
    holder = next;
  }
  expect(conditionsOf(await berth.getActor("misfit"))).toEqual({ Ready: "FALSE Waiting" });
});

test.for(["cpu", GPU])(
  "a small waiter that comes after a large one gets a little %s",
  async (name, { berth }) => {
    const limits = (quantity) => ({ limits: [{ name, quantity }] });
    const register = (quantity) =>
      berth.workerService.registerWorker({
        worker: { name: "w1" },
        capacity: { actors: 8, resources: limits(quantity) },
        defaultRuntime: { sandboxClass: "gvisor" },
      });
    await berth.worker("w1");
    for (const [actor, quantity, room] of [
      ["large", "8", "1"],
      ["small", "2", "2"],
    ]) {
      await berth.runnableTemplate(actor, { resources: limits(quantity) });
      await berth.actor(actor, { template: actor });
      await enqueue(berth, actor);
      await register(room);
    }
    expect(stateOf(await berth.getActor("small"))).toBe("RUNNING");
    expect(stateOf(await berth.getActor("large"))).toBe("SUSPENDED");
    await register("10");
    expect(stateOf(await berth.getActor("large"))).toBe("RUNNING");
  },
);

test("the condition and the gauge say why it waits, and another class does not serve it", async ({
  berth,
}) => {
  const waiting = async (reason) =>
    (await berth.metrics()).value("berth_actors_waiting", { ate_sandbox_class: "gvisor", reason });
  await berth.template("web", { cpu: "2" });
  expect([await waiting("NO_MATCHING_WORKER"), await waiting("FLEET_FULL")]).toEqual([0, 0]);
  await berth.actor("a1");
  const { placed } = await enqueue(berth, "a1");
  await berth.registeredWorker("other", { sandboxClass: "microvm", cpu: "8" });
  expect(messageOf(await berth.getActor("a1"), "Ready")).toContain("register a worker of class gvisor");
  expect(await waiting("NO_MATCHING_WORKER")).toBe(1);

  await berth.registeredWorker("w1", { cpu: "1" });
  await expect.poll(() => waiting("FLEET_FULL")).toBe(1);
  expect(await waiting("NO_MATCHING_WORKER")).toBe(0);
  expect(messageOf(await berth.getActor("a1"), "Ready")).toContain("needs 2 cpu");

  await berth.register("w1", { cpu: "2" });
  expect(hostOf(await placed)).toBe("w1");
  expect(await waiting("FLEET_FULL")).toBe(0);
});

test("at its deadline the call is refused with the reason, and the actor waits no more", async ({
  berth,
}) => {
  await fullFleet(berth, "a1");
  expect(await refusal(berth.control.resumeActor({ actor: ref("a1"), queueSeconds: 1 }))).toMatchObject({
    reason: "FLEET_FULL",
    message: expect.stringContaining("after 1 s in the queue, 0 of 1 workers fit"),
  });
  await berth.suspend("holder");
  expect(conditionsOf(await berth.getActor("a1"))).toEqual({ Ready: "FALSE Suspended" });
});

test("one actor takes 32 calls, and waits for as long as any of them does", async ({ berth }) => {
  await fullFleet(berth, "a1");
  const first = await enqueue(berth, "a1");
  const more = names("", 32).map(() =>
    outcome(berth.control.resumeActor({ actor: ref("a1"), queueSeconds: 600 })),
  );
  expect(await Promise.race(more)).toBe("QUEUE_FULL");
  const { revision } = await berth.checkLedger();
  first.hangUp();
  await expect.poll(async () => (await berth.checkLedger()).revision).toBeGreaterThan(revision);

  await berth.suspend("holder");
  expect(tally(await Promise.all(more))).toEqual({ OK: 31, QUEUE_FULL: 1 });
});

test("a hang-up while the store fails is recorded when it is back", async ({ berth, database }) => {
  await fullFleet(berth, "a1");
  const { hangUp } = await enqueue(berth, "a1");
  await database.whileFailing(async () => {
    hangUp();
    for (const name of ["w2", "w3"]) expect(await outcome(berth.worker(name))).toBe("STORE_UNAVAILABLE");
  });
  await readyIs(berth, "a1", "FALSE Suspended");
});

test("a waiter goes with its own replica, and with no other", async ({ berth, database }) => {
  await fullFleet(berth, "theirs", "ours");
  const other = await startBerth({ db: database.location, ...BRISK });
  await enqueue(other, "theirs");
  const { placed } = await enqueue(berth, "ours");
  await other.stop();
  await readyIs(berth, "theirs", "FALSE Suspended");
  await berth.suspend("holder");
  expect(hostOf(await placed)).toBe("w1");
});

test.for(["suspend", "deleteActor"] as const)(
  "%s ends a wait, and its caller is told",
  async (end, { berth }) => {
    await fullFleet(berth, "a1");
    const { placed } = await enqueue(berth, "a1");
    await berth[end]("a1");
    expect((await refusal(placed)).message).toContain("another call overtook the resume");
    await berth.suspend("holder");
    expect(await berth.assignments("w1")).toEqual([]);
  },
);

test("a waiter that is made smaller is placed, and only its own call waits for the start", async ({
  berth,
}) => {
  const agent = await berth.agent("w1", { cpu: "1", script: { RUNNING: "hold" } });
  await berth.runnableTemplate("web", { resources: { limits: [{ name: "cpu", quantity: "2" }] } });
  await berth.actor("a1");
  const { placed } = await enqueue(berth, "a1");
  expect(stateOf(await resize(berth, "a1", { cpu: "1" }))).toBe("RESUMING");
  agent.release();
  expect(stateOf(await placed)).toBe("RUNNING");
});
