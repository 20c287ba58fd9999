import { randomUUID } from "node:crypto";
import { describe, expect } from "vitest";
import { ActorState, WorkerState } from "../../src/index.js";
import { test } from "../support/berth.js";
import { hostOf, ref, resources } from "../support/driver.js";
import { invalidFields, outcome, refusal } from "../support/refusals.js";

const W1 = { worker: { name: "w1" } };

/** Worker w1, with actor a1 in its only slot. */
async function occupied(berth, epoch = 1n) {
  await berth.registeredWorker("w1", { actors: 1, epoch });
  await berth.template();
  return berth.runningActor("a1");
}

async function expectCrashed(berth) {
  const { status } = await berth.getActor("a1");
  expect(status).toMatchObject({
    state: ActorState.CRASHED,
    crash: { message: expect.stringContaining("w1") },
  });
  expect(status.crash.crashTime).toBeDefined();
  expect(status.workerAssignment).toBeUndefined();
}

test("a new worker is ACTIVE with defaults, and no class or capacity whatever it claims", async ({
  berth,
}) => {
  const status = {
    state: WorkerState.DRAINING,
    capacity: { actors: 9 },
    defaultRuntime: { sandboxClass: "gvisor" },
  };
  const worker = await berth.control.createWorker({
    worker: { metadata: { name: "w1" }, epoch: 7n, status },
  });
  expect(worker).toMatchObject({
    workerPool: "default",
    workerNamespace: "default",
    nodeName: "w1",
    epoch: 7n,
  });
  expect(worker.status).toEqual({
    $typeName: "ateapi.WorkerStatus",
    state: WorkerState.ACTIVE,
    observedEpoch: 7n,
    restorableRuntimes: [],
    conditions: [],
    createdBy: "",
    cordoned: false,
  });
});

test.for(["drainWorker", "markWorkerAvailable", "markWorkerUnavailable", "listWorkerActorAssignments"])(
  "%s of an unknown worker is NOT_FOUND",
  async (method, { shared }) => {
    expect((await refusal(shared.control[method]({ worker: { name: "ghost" } }))).code).toBe("NotFound");
  },
);

describe("an update", () => {
  test.for([
    ["worker_namespace", { workerNamespace: "other" }],
    ["worker_pool", { workerPool: "other" }],
    ["worker_pod", { workerPod: "other" }],
    ["worker_pod_uid", { workerPodUid: randomUUID() }],
    ["node_name", { nodeName: "other" }],
    ["ips", { ips: ["10.0.0.1"] }],
    ["epoch", { epoch: 4n }],
  ])("that changes %s, or lowers it, is refused", async ([field, change], { shared }) => {
    const worker = await shared.worker(`w-${randomUUID()}`, { epoch: 5n });
    const update = () => invalidFields(shared.control.updateWorker({ worker: { ...worker, ...change } }));
    expect(await shared.withoutWrites(update)).toEqual([`worker.${field}`]);
  });

  test("may omit what the server defaulted, but not what the creator chose", async ({ berth }) => {
    const plain = await berth.worker("w1");
    const updated = await berth.control.updateWorker({
      worker: { metadata: plain.metadata, labels: { a: "b" } },
    });
    expect(updated).toMatchObject({ workerPool: "default", workerNamespace: "default", nodeName: "w1" });

    const { metadata } = await berth.worker("w2", { pool: "chosen" });
    expect(await invalidFields(berth.control.updateWorker({ worker: { metadata } }))).toEqual([
      "worker.worker_pool",
    ]);
  });

  test("that raises the epoch crashes the actors and frees their slots, keeping class and capacity", async ({
    berth,
  }) => {
    await occupied(berth);
    const before = await berth.getWorker("w1");
    const after = await berth.updateWorker("w1", { epoch: 2n });
    expect(after.status).toEqual({ ...before.status, observedEpoch: 2n, allocated: undefined });
    await expectCrashed(berth);
    expect((await berth.runningActor("a2")).status.workerAssignment.workerEpoch).toBe(2n);
  });

  test.for([
    ["raises the epoch from 0", 0n, { epoch: 3n }],
    ["changes only labels", 3n, { labels: { a: "b" } }],
  ])("that %s leaves the actors alone", async ([, epoch, change], { berth }) => {
    await occupied(berth, epoch);
    const { status } = await berth.updateWorker("w1", change);
    expect(status).toMatchObject({ observedEpoch: 3n, allocated: { actors: 1 } });
    expect((await berth.getActor("a1")).status.state).toBe(ActorState.RUNNING);
  });
});

test.for([
  ["markWorkerUnavailable", WorkerState.UNAVAILABLE],
  ["drainWorker", WorkerState.DRAINING],
])("%s keeps the actors, and a repeat writes nothing", async ([method, state], { berth }) => {
  const actor = await occupied(berth);
  const { worker } = await berth.control[method](W1);
  expect(worker.status).toMatchObject({ state, allocated: { actors: 1 } });
  expect(await berth.getActor("a1")).toEqual(actor);
  expect((await berth.withoutWrites(() => berth.control[method](W1))).worker).toEqual(worker);

  await berth.suspend("a1");
  expect(await outcome(berth.resume("a1"))).toBe("NO_MATCHING_WORKER");
});

test("a worker marked available takes actors again, and a repeat writes nothing", async ({ berth }) => {
  await berth.registeredWorker("w1");
  await berth.template();
  await berth.control.markWorkerUnavailable(W1);
  expect((await berth.control.markWorkerAvailable(W1)).worker.status.state).toBe(WorkerState.ACTIVE);
  await berth.withoutWrites(() => berth.control.markWorkerAvailable(W1));
  expect(hostOf(await berth.runningActor("a1"))).toBe("w1");
});

test("a drain is for good", async ({ berth }) => {
  await berth.worker("w1");
  await berth.control.markWorkerUnavailable(W1);
  await berth.control.drainWorker(W1);
  for (const mark of [berth.control.markWorkerAvailable, berth.control.markWorkerUnavailable]) {
    expect(await refusal(mark(W1))).toMatchObject({ code: "FailedPrecondition", reason: "WORKER_DRAINING" });
  }
  expect((await berth.register("w1")).status.state).toBe(WorkerState.DRAINING);
});

test("deleting a worker crashes its actors, and its successor inherits nothing", async ({ berth }) => {
  await occupied(berth);
  await berth.registeredWorker("w2");
  const bystander = await berth.runningActor("a2");
  await berth.control.deleteWorker(W1);
  await expectCrashed(berth);
  expect(await berth.getActor("a2")).toEqual(bystander);

  expect((await berth.registeredWorker("w1")).status.allocated).toBeUndefined();
  expect(await berth.assignments("w1")).toEqual([]);
});

test("allocated is the exact sum of the assignments, and absent with none", async ({ berth }) => {
  await berth.registeredWorker("w1", { cpu: "4", memory: "8Gi", epoch: 3n });
  await berth.template("small", { cpu: "100m", memory: "512Mi" });
  await berth.template("large", { cpu: "1.4", memory: "1.5Gi" });
  const { uid } = (await berth.runningActor("a1", { template: "small" })).metadata;
  expect(await berth.assignments("w1")).toMatchObject([
    {
      metadata: { name: uid },
      actor: ref("a1"),
      actorUid: uid,
      workerEpoch: 3n,
      resources: resources({ cpu: "100m", memory: "512Mi" }),
    },
  ]);

  await berth.runningActor("a2", { template: "large" });
  const allocated = async () => (await berth.getWorker("w1")).status.allocated;
  expect(await allocated()).toMatchObject({
    actors: 2,
    resources: resources({ cpu: "1500m", memory: "2Gi" }),
  });
  await Promise.all([berth.suspend("a1"), berth.suspend("a2")]);
  expect(await allocated()).toBeUndefined();
});

test("a report of the same capacity in other words writes nothing", async ({ berth }) => {
  const before = await berth.registeredWorker("w1", { cpu: "2", memory: "1Gi" });
  expect(await berth.withoutWrites(() => berth.register("w1", { cpu: "2000m", memory: "1024Mi" }))).toEqual(
    before,
  );
});
