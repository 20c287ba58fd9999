import { describe, expect } from "vitest";
import { PlacementRule } from "../../src/index.js";
import { test } from "../support/berth.js";
import { hostOf, names } from "../support/driver.js";
import { outcome, refusal, tally } from "../support/refusals.js";

const rulesOf = ({ exclusions }) => exclusions.map(({ rule, workers }) => [PlacementRule[rule], workers]);

describe("one worker, which fits but for", () => {
  const fitting = { labels: { disk: "ssd", zone: "a" }, actors: 1, cpu: "1", memory: "1Gi" };

  async function prepare(berth, changes) {
    await berth.template("web", { selector: { disk: "ssd" }, cpu: "1000m", memory: "1024Mi" });
    await berth.actor("a1", { selector: { zone: "a" } });
    await berth.worker("w1", { ...fitting, ...changes });
    if (!changes.unregistered) await berth.register("w1", { ...fitting, ...changes });
    if (changes.call) await berth.control[changes.call]({ worker: { name: "w1" } });
  }

  test("nothing, takes the actor", async ({ berth }) => {
    await prepare(berth, {});
    expect(hostOf(await berth.resume("a1"))).toBe("w1");
  });

  test.for([
    ["never having registered", { unregistered: true }, "REGISTERED"],
    ["its class", { sandboxClass: "microvm" }, "CLASS"],
    ["being unavailable", { call: "markWorkerUnavailable" }, "AVAILABLE"],
    ["draining", { call: "drainWorker" }, "AVAILABLE"],
    ["the template's selector", { labels: { disk: "hdd", zone: "a" } }, "SELECTOR"],
    ["the actor's selector", { labels: { disk: "ssd" } }, "SELECTOR"],
    ["having no slots", { actors: 0 }, "ROOM"],
    ["a thousandth of a cpu", { cpu: "999m" }, "ROOM"],
    ["one byte of memory", { memory: "1073741823" }, "ROOM"],
    ["reporting no cpu", { cpu: undefined }, "ROOM"],
    [
      "its class and every later rule",
      { sandboxClass: "microvm", call: "drainWorker", labels: {}, actors: 0 },
      "CLASS",
    ],
    ["draining and every later rule", { call: "drainWorker", labels: {}, actors: 0 }, "AVAILABLE"],
    ["its labels and its room", { labels: {}, actors: 0 }, "SELECTOR"],
  ])("%s, is ruled out by the first rule that it fails", async ([, changes, rule], { berth }) => {
    await prepare(berth, changes);
    const reason = rule === "ROOM" ? "FLEET_FULL" : "NO_MATCHING_WORKER";
    await berth.withoutWrites(async () => {
      expect(await refusal(berth.resume("a1"))).toMatchObject({ code: "ResourceExhausted", reason });
      const explanation = await berth.explain("a1");
      expect(explanation).toMatchObject({ worker: "", eligibleWorkers: 0, refusalReason: reason });
      expect(rulesOf(explanation)).toEqual([[rule, 1]]);
    });
  });
});

test.for([
  ["that contradicts the template's", { zone: "a" }, { zone: "b" }],
  ["for an empty value, which the worker lacks", {}, { spare: "" }],
  ["for a key that every JavaScript object has", {}, { constructor: "x" }],
])("an actor's selector %s matches nothing", async ([, ofTemplate, ofActor], { berth }) => {
  for (const zone of ["a", "b"]) await berth.registeredWorker(zone, { labels: { zone } });
  await berth.template("web", { selector: ofTemplate });
  expect(await outcome(berth.runningActor("a1", { selector: ofActor }))).toBe("NO_MATCHING_WORKER");
});

test("a refusal counts the workers by reason, and explain says the same", async ({ berth }) => {
  await Promise.all([berth.template(), berth.worker("new")]);
  await Promise.all(names("vm", 8).map((name) => berth.registeredWorker(name, { sandboxClass: "microvm" })));
  await Promise.all(names("w", 3).map((name) => berth.registeredWorker(name, { actors: 1 })));
  await Promise.all(names("a", 3).map((name) => berth.runningActor(name)));

  const counts = expect.stringContaining(
    "0 of 12 workers fit: 1 not registered, 8 of another class, 3 without room for it",
  );
  expect(await refusal(berth.runningActor("late"))).toMatchObject({ reason: "FLEET_FULL", message: counts });
  const explanation = await berth.explain("late");
  expect(explanation).toMatchObject({ sandboxClass: "gvisor", totalWorkers: 12, summary: counts });
  expect(rulesOf(explanation)).toEqual([
    ["REGISTERED", 1],
    ["CLASS", 8],
    ["ROOM", 3],
  ]);
});

test("a refused actor is placed as soon as a worker comes to fit", async ({ berth }) => {
  await berth.template("web", { selector: { zone: "a" }, cpu: "2" });
  await berth.actor("a1");
  const steps = [
    [() => {}, "NO_MATCHING_WORKER"],
    [() => berth.worker("w1"), "NO_MATCHING_WORKER"],
    [() => berth.register("w1", { cpu: "1" }), "NO_MATCHING_WORKER"],
    [() => berth.updateWorker("w1", { labels: { zone: "a" } }), "FLEET_FULL"],
    [() => berth.register("w1", { cpu: "2" }), "OK"],
  ];
  for (const [step, expected] of steps) {
    await step();
    expect(await outcome(berth.resume("a1"))).toBe(expected);
  }
});

test.for([
  ["tenths of a cpu", { cpu: "0.3" }, { cpu: "0.1" }, 3],
  ["bytes beyond a float's precision", { memory: "18014398509481985" }, { memory: "9007199254740993" }, 1],
])("sums are exact for %s", async ([, capacity, size, fits], { berth }) => {
  await Promise.all([berth.registeredWorker("w1", { actors: 9, ...capacity }), berth.template("web", size)]);
  const outcomes = await Promise.all(names("a", fits + 1).map((name) => outcome(berth.runningActor(name))));
  expect(tally(outcomes)).toEqual({ OK: fits, FLEET_FULL: 1 });
});

test("a worker that is over its capacity in cpu still takes an actor that needs none", async ({ berth }) => {
  await Promise.all([berth.template(), berth.template("large", { cpu: "2" })]);
  await berth.registeredWorker("w1", { cpu: "2" });
  await berth.runningActor("a1", { template: "large" });
  await berth.register("w1", { cpu: "1" });
  expect(hostOf(await berth.runningActor("a2"))).toBe("w1");
});

describe("among eligible workers", () => {
  async function placeEight(berth, capacity, size) {
    await berth.template("web", size);
    await Promise.all(names("w", 4).map((name) => berth.registeredWorker(name, capacity)));
    const actors = await Promise.all(names("a", 8).map((name) => berth.runningActor(name)));
    return Object.values(tally(actors.map(hostOf)));
  }

  test("the default spreads actors", async ({ berth }) => {
    expect(await placeEight(berth, { actors: 4 })).toEqual([2, 2, 2, 2]);
  });

  test("pack fills one worker before the next", async ({ berth }) => {
    await berth.restart({ placement: "pack" });
    expect(await placeEight(berth, { actors: 4 })).toEqual([4, 4]);
  });

  test.for([
    ["spread", "cpu", "by-slots"],
    ["spread", "memory", "by-slots"],
    ["pack", "cpu", "by-size"],
    ["pack", "memory", "by-size"],
  ])(
    "%s takes load to be the largest booked fraction, here of %s",
    async ([placement, resource, expected], { berth }) => {
      await berth.restart({ placement });
      await Promise.all([berth.template(), berth.template("large", { [resource]: "9" })]);
      await berth.registeredWorker("by-slots", { actors: 4 });
      await berth.runningActor("quarter");
      await berth.registeredWorker("by-size", { actors: 100, [resource]: "10" });
      await berth.runningActor("nine-tenths", { template: "large" });
      expect(hostOf(await berth.runningActor("a1"))).toBe(expected);
    },
  );
});

test("--require-agents keeps actors off a worker until it has an agent", async ({ berth }) => {
  await berth.restart({ requireAgents: true });
  await Promise.all([berth.runnableTemplate(), berth.registeredWorker("bare", { actors: 100 })]);
  await berth.actor("a1");
  expect((await refusal(berth.resume("a1"))).message).toContain("0 of 1 workers fit: 1 without an agent");
  expect(rulesOf(await berth.explain("a1"))).toEqual([["AGENT", 1]]);
  expect(await (await berth.fetch("/metrics")).text()).toMatch(/^berth_slots\{.*state="free"\} 0$/m);

  await berth.agent("attached");
  expect(hostOf(await berth.resume("a1"))).toBe("attached");
});

describe("explain", () => {
  test("names the worker that the next resume takes, and then the host", async ({ berth }) => {
    await berth.template();
    await Promise.all(names("w", 3).map((name) => berth.registeredWorker(name)));
    for (const name of names("a", 4)) {
      await berth.actor(name);
      const before = await berth.withoutWrites(() => berth.explain(name));
      const host = hostOf(await berth.resume(name));
      expect(before).toMatchObject({
        worker: host,
        currentWorker: "",
        eligibleWorkers: 3,
        refusalReason: "",
      });
      expect(await berth.explain(name)).toMatchObject({ worker: "", currentWorker: host, refusalReason: "" });
    }
  });

  test("says that a crashed actor would be refused, though a worker fits", async ({ berth }) => {
    await Promise.all([berth.template(), berth.registeredWorker("w1", { epoch: 1n })]);
    await berth.runningActor("a1");
    await berth.updateWorker("w1", { epoch: 2n });
    expect(await berth.explain("a1")).toMatchObject({ worker: "", refusalReason: "WRONG_ACTOR_STATE" });
  });

  test("of an unknown actor is NOT_FOUND", async ({ berth }) => {
    expect((await refusal(berth.explain("ghost"))).code).toBe("NotFound");
  });
});
