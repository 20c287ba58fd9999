import { expect } from "vitest";
import { Metrics } from "../../src/server/telemetry/metrics.js";
import { test } from "../support/berth.js";
import { ref } from "../support/driver.js";
import { outcome } from "../support/refusals.js";
import { isOnPath, run } from "../support/tools.js";
import { post } from "../support/wire.js";

const NONE = { unschedulable: 0, idle: 0, partial: 0, at_capacity: 0 };
const GVISOR = { ate_sandbox_class: "gvisor" };

/** Two placements, one refused placement, one suspend, one refused report and one crash. */
async function exercise(berth) {
  await berth.registeredWorker("secret-worker", { actors: 1, cpu: "2", memory: "1Gi", epoch: 1n });
  await berth.template("secret-template", { cpu: "1" });
  for (const name of ["secret-1", "secret-2"]) await berth.actor(name, { template: "secret-template" });
  await berth.resume("secret-1");
  await outcome(berth.resume("secret-2"));
  await berth.suspend("secret-1");
  await berth.resume("secret-2");
  await outcome(berth.register("secret-worker", { sandboxClass: "microvm" }));
  await berth.updateWorker("secret-worker", { epoch: 2n });
  return berth.metrics();
}

test("the series of a class and of a pool go with their last object", async ({ berth }) => {
  await exercise(berth);
  await berth.registeredWorker("w1", { sandboxClass: "brief", pool: "brief-pool", epoch: 1n });
  await berth.template("web", { sandboxClass: "brief" });
  await berth.runningActor("a1");
  await berth.updateWorker("w1", { epoch: 2n });
  await berth.control.deleteActor({ actor: ref("a1"), anyState: true });
  await berth.control.deleteWorker({ worker: { name: "w1" } });
  const crashes = async (ate_sandbox_class) =>
    (await berth.metrics()).value("ate_actor_crashes_total", { ate_sandbox_class });
  expect(await crashes("brief")).toBe(1);

  await berth.control.deleteActorTemplate({ actorTemplate: ref("web") });
  expect((await berth.metrics()).text).not.toContain("brief");
  expect(await crashes("gvisor")).toBe(1);
  await berth.template("web", { sandboxClass: "brief" });
  expect(await crashes("brief")).toBe(0);
});

test("classes do not pile up in a server that nothing scrapes", async () => {
  const metrics = new Metrics();
  for (let index = 0; index < 2500; index++) metrics.expectClass(`class-${index}`);
  await expect.poll(async () => (await metrics.crashes.get()).values.length).toBe(500);
});

test("a worker counts under the class `unknown` until it registers", async ({ berth }) => {
  await berth.worker("w1", { pool: "edge" });
  const pool = { ate_workerpool_namespace: "default", ate_workerpool_name: "edge" };
  const unknown = { ...pool, ate_sandbox_class: "unknown" };
  expect((await berth.metrics()).workersByState(unknown)).toEqual({ ...NONE, unschedulable: 1 });

  await berth.register("w1");
  const after = await berth.metrics();
  expect(after.workersByState({ ...pool, ...GVISOR })).toEqual({ ...NONE, idle: 1 });
  expect(after.value("ate_workerpool_workers")).toBe(1);
});

test("a worker is unschedulable if it is out of service or has no slots, after a restart too", async ({
  berth,
}) => {
  await Promise.all(["draining", "unavailable", "fine"].map((name) => berth.registeredWorker(name)));
  await berth.registeredWorker("slotless", { actors: 0 });
  await berth.registeredWorker("vm", { sandboxClass: "microvm" });
  await berth.control.drainWorker({ worker: { name: "draining" } });
  await berth.control.markWorkerUnavailable({ worker: { name: "unavailable" } });
  const expected = { ...NONE, unschedulable: 3, idle: 1 };
  expect((await berth.metrics()).workersByState(GVISOR)).toEqual(expected);
  await berth.restart();
  expect((await berth.metrics()).workersByState(GVISOR)).toEqual(expected);
});

test("placements, lifecycle calls and crashes are counted by class", async ({ berth }) => {
  const scrape = await exercise(berth);
  const placements = (ate_scheduler_outcome) =>
    scrape.value("ate_scheduler_assignment_duration_seconds_count", { ...GVISOR, ate_scheduler_outcome });
  expect([placements("assigned"), placements("no_capacity")]).toEqual([2, 1]);

  const operations = (ate_actor_operation_name) =>
    scrape.series("ate_actor_lifecycle_operation_duration_seconds_count", {
      ...GVISOR,
      ate_actor_operation_name,
    });
  const byFailure = (series) => series.map(({ labels, value }) => [Boolean(labels.error_type), value]).sort();
  expect(byFailure(operations("resume"))).toEqual([
    [false, 2],
    [true, 1],
  ]);
  expect(byFailure(operations("suspend"))).toEqual([[false, 1]]);
  expect(scrape.value("ate_actor_crashes_total", GVISOR)).toBe(1);
});

test("registrations are counted by outcome", async ({ berth }) => {
  await berth.worker("w1");
  for (const report of [{}, {}, {}, { actors: 8 }, { sandboxClass: "microvm" }]) {
    await outcome(berth.register("w1", report));
  }
  await outcome(berth.register("ghost"));
  const series = (await berth.metrics()).series("berth_registrations_total");
  expect(Object.fromEntries(series.map(({ labels, value }) => [labels.outcome, value]))).toEqual({
    first: 1,
    unchanged: 2,
    changed: 1,
    class_mismatch: 1,
    not_found: 1,
    error: 0,
  });
});

test("slots, cpu and memory are summed over a class's pools, and commits are measured", async ({ berth }) => {
  for (const pool of ["a", "b"])
    await berth.registeredWorker(pool, { pool, actors: 4, cpu: "2", memory: "1k" });
  await berth.registeredWorker("vm", { sandboxClass: "microvm", cpu: "64" });
  await berth.template("web", { cpu: "500m", memory: "300" });
  await berth.actor("a1");
  const before = await berth.metrics();
  await berth.resume("a1");

  const scrape = await berth.metrics();
  const bookedAndFree = (name) => ["booked", "free"].map((state) => scrape.value(name, { ...GVISOR, state }));
  expect(bookedAndFree("berth_slots")).toEqual([1, 7]);
  expect(bookedAndFree("berth_cpu_cores")).toEqual([0.5, 3.5]);
  expect(bookedAndFree("berth_memory_bytes")).toEqual([300, 1700]);
  for (const name of ["berth_commit_duration_seconds_count", "berth_commit_batch_size_sum"]) {
    expect(scrape.value(name), name).toBeGreaterThan(before.value(name));
  }
});

test("calls are counted by method and status, on both ports", async ({ berth }) => {
  await berth.template();
  await berth.actor("a1");
  await berth.getActor("a1");
  await post(berth.httpAddress, "ateapi.Control/GetActor", { actor: ref("a1") });
  await outcome(berth.getActor("ghost"));
  const series = (await berth.metrics()).series("rpc_server_call_duration_seconds_count", {
    rpc_method: "ateapi.Control/GetActor",
  });
  const counts = series.map(({ labels, value }) => [labels.rpc_response_status_code, value]);
  expect(Object.fromEntries(counts)).toEqual({ OK: 2, NOT_FOUND: 1 });
});

test("no label holds the name of a worker, a template or an actor", async ({ berth }) => {
  const { text } = await exercise(berth);
  expect(text).toContain("gvisor");
  expect(text).not.toContain("secret");
});

test("promtool finds no fault in a scrape", async ({ berth, skip }) => {
  skip(!isOnPath("promtool"), "promtool is not on PATH");
  const { text } = await exercise(berth);
  expect(await run("promtool", ["check", "metrics"], text)).toEqual({ code: 0, stdout: "", stderr: "" });
});
