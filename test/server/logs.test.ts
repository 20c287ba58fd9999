import { expect } from "vitest";
import { test } from "../support/berth.js";
import { outcome } from "../support/refusals.js";

const W1 = { worker: { name: "w1" } };

test("each line about a worker's life carries its class", async ({ berth }) => {
  const steps = [
    ["creation", () => berth.worker("w1", { epoch: 1n }), "unknown"],
    ["registration", () => berth.register("w1"), "gvisor"],
    ["a refused class", () => outcome(berth.register("w1", { sandboxClass: "microvm" })), "gvisor"],
    ["a restart", () => berth.updateWorker("w1", { epoch: 2n }), "gvisor"],
    ["going out of service", () => berth.control.markWorkerUnavailable(W1), "gvisor"],
    ["a drain", () => berth.control.drainWorker(W1), "gvisor"],
    ["deletion", () => berth.control.deleteWorker(W1), "gvisor"],
  ];
  for (const [event, step, sandboxClass] of steps) {
    const start = berth.logs.length;
    await step();
    // One more turn of the writer, since a commit answers its callers before it is logged.
    await berth.checkLedger();
    const lines = berth.logs.slice(start).filter(({ worker }) => worker === "w1");
    expect.soft(new Set(lines.map((line) => line.sandbox_class)), event).toEqual(new Set([sandboxClass]));
  }
});

test("a repeated report logs nothing", async ({ berth }) => {
  await berth.registeredWorker("w1");
  await berth.checkLedger();
  const start = berth.logs.length;
  await berth.withoutWrites(() => berth.register("w1"));
  expect(berth.logs.slice(start)).toEqual([]);
});

test("a caller who hangs up while an agent is being asked is not logged as a bug", async ({ berth }) => {
  const agent = await berth.agent("w1", { features: ["shared-snapshots"] });
  agent.stall();
  const { revision } = await berth.checkLedger();
  const hangUp = new AbortController();
  const request = { sandboxClass: "gvisor", count: 1 };
  const call = outcome(berth.client.capacity.retireWorkers(request, { signal: hangUp.signal }));
  await expect.poll(async () => (await berth.checkLedger()).revision).toBeGreaterThan(revision);
  hangUp.abort();
  await call;

  const rpc_method = "berth.v1.CapacityService/RetireWorkers";
  await expect
    .poll(async () =>
      (await berth.metrics()).series("rpc_server_call_duration_seconds_count", { rpc_method }),
    )
    .toMatchObject([{ labels: { rpc_response_status_code: "CANCELLED" } }]);
  expect(berth.logs.filter(({ msg }) => msg === "Berth met a bug")).toEqual([]);
});
