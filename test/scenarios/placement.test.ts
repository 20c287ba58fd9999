import { expect } from "vitest";
import { test } from "../support/berth.js";
import { hostOf, names, ref } from "../support/driver.js";
import { outcome, tally } from "../support/refusals.js";

test.for([
  ["slots", { actors: 2, cpu: "64", memory: "64Gi" }],
  ["cpu", { actors: 64, cpu: "2500m", memory: "64Gi" }],
  ["memory", { actors: 64, cpu: "64", memory: "2.5Gi" }],
])("with %s for one more actor, one of ten resumes at once succeeds", async ([, capacity], { berth }) => {
  await berth.registeredWorker("w1", capacity);
  await berth.template("web", { cpu: "1", memory: "1Gi" });
  await berth.runningActor("first");
  await Promise.all(names("a", 10).map((name) => berth.actor(name)));

  const outcomes = await Promise.all(names("a", 10).map((name) => outcome(berth.resume(name))));
  expect(tally(outcomes)).toEqual({ OK: 1, FLEET_FULL: 9 });
  expect(await berth.assignments("w1")).toHaveLength(2);
});

test("an actor never spills from the full pool that it selects into an idle one", async ({ berth }) => {
  for (const pool of ["a", "b"])
    await berth.registeredWorker(`in-${pool}`, { pool, labels: { pool }, actors: 1 });
  await berth.template();
  expect(hostOf(await berth.runningActor("a1", { selector: { pool: "a" } }))).toBe("in-a");
  expect(await outcome(berth.runningActor("a2", { selector: { pool: "a" } }))).toBe("FLEET_FULL");
  expect(await outcome(berth.runningActor("a3", { selector: { pol: "a" } }))).toBe("NO_MATCHING_WORKER");
  expect(await berth.assignments("in-b")).toEqual([]);
});

test("workers are counted as idle, partial or at capacity, and an empty state reads zero", async ({
  berth,
}) => {
  await berth.template();
  for (const id of ["none", "one", "four"]) await berth.registeredWorker(id, { actors: 4, labels: { id } });
  await berth.runningActor("single", { selector: { id: "one" } });
  await Promise.all(names("a", 4).map((name) => berth.runningActor(name, { selector: { id: "four" } })));
  expect((await berth.metrics()).workersByState()).toEqual({
    unschedulable: 0,
    idle: 1,
    partial: 1,
    at_capacity: 1,
  });

  await Promise.all(names("b", 7).map((name) => berth.runningActor(name)));
  expect((await berth.metrics()).workersByState()).toEqual({
    unschedulable: 0,
    idle: 0,
    partial: 0,
    at_capacity: 3,
  });
});

test("the number of series does not grow as workers, pools and actors come and go", async ({ berth }) => {
  await berth.template();
  async function churn(prefix, count) {
    const all = (call) => Promise.all(names(prefix, count).map(call));
    await all((name) => berth.registeredWorker(name, { pool: name }));
    await all((name) => berth.runningActor(name));
    // A gauge gains its series when it is scraped, so scrape while the workers are there.
    expect((await berth.metrics()).value("ate_workerpool_workers")).toBe(count);
    await all((name) => berth.control.deleteWorker({ worker: { name } }));
    await all((name) => berth.control.deleteActor({ actor: ref(name) }));
    const { samples } = await berth.metrics();
    return samples.filter(({ name }) => !/^(nodejs|process)_/.test(name)).length;
  }

  const baseline = await churn("first", 2);
  expect(await churn("many", 50)).toBe(baseline);
});
