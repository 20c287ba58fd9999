import { describe, expect, onTestFinished, vi } from "vitest";
import { ErrorInfoSchema } from "../../gen/google/rpc/error_details_pb.js";
import { FLEET } from "../../src/domain/workers/tables.js";
import { type Berth, test } from "../support/berth.js";
import {
  claim,
  createPool,
  enqueue,
  evacuate,
  evacuationWith,
  messageOf,
  poolWith,
  resize,
  sizeOf,
} from "../support/capacity.js";
import { hostOf, names, ref, resources, stateOf } from "../support/driver.js";
import { GPU, gpus, setQuota } from "../support/quotas.js";
import { invalidFields, outcome, refusal, tally } from "../support/refusals.js";

async function arrange(berth: Berth, quota = {}, actors = 10) {
  await berth.registeredWorker("w1", { actors, cpu: "16" });
  await berth.template("web", { cpu: "1" });
  await berth.atespace("team");
  await setQuota(berth, "default", quota);
}

const used = async (berth: Berth) =>
  (await berth.client.quotas.getQuota({ quota: { name: "default" } })).quota!.status!.used!;

test("racing resumes fill a quota exactly, and the refusal has the figures", async ({ berth }) => {
  await arrange(berth, { running: 3 });
  const all = names("a", 8);
  await Promise.all(all.map((name) => berth.actor(name)));
  expect(tally(await Promise.all(all.map((name) => outcome(berth.resume(name)))))).toEqual({
    OK: 3,
    QUOTA_EXCEEDED: 5,
  });
  expect(await used(berth)).toMatchObject({ running: 3, actors: 8 });

  const error = await berth.runningActor("late").catch((each) => each);
  expect(error.rawMessage).toContain("uses 3 of its quota of 3 running actors");
  expect(error.findDetails(ErrorInfoSchema)[0].metadata).toEqual({
    atespace: "default",
    resource: "running",
    used: "3",
    requested: "1",
    limit: "3",
  });
  expect((await berth.explain("late")).refusalReason).toBe("QUOTA_EXCEEDED");
  expect(stateOf(await berth.runningActor("team/a1"))).toBe("RUNNING");
});

test("it limits the actors that exist, and the growth of a resize", async ({ berth }) => {
  await arrange(berth, { actors: 2, cpu: "3" });
  await berth.runningActor("a1");
  await berth.runningActor("a2");
  expect((await refusal(berth.actor("a3"))).message).toContain("2 of its quota of 2 actors");
  expect((await refusal(resize(berth, "a1", { cpu: "2500m" }))).message).toContain(
    "uses 2 of its quota of 3 cpu, and this needs 1500m more",
  );
  await resize(berth, "a1", { cpu: "2" });
  expect(sizeOf((await used(berth)).resources)).toEqual({ cpu: "3" });

  await setQuota(berth, "default", { running: 0, actors: 0, cpu: "0" });
  expect(stateOf(await resize(berth, "a1", { cpu: "1" }))).toBe("RUNNING");
});

test("it holds for refills, cold claims and forks", async ({ berth }) => {
  await berth.agent("w1", { actors: 10, features: ["shared-snapshots", "checkpoint"] });
  await berth.runnableTemplate();
  await setQuota(berth, "default", { running: 2 });
  await createPool(berth, 10_000);
  expect(messageOf(await poolWith(berth, { ready: 2, Filled: "FALSE QuotaExceeded" }), "Filled")).toContain(
    "quota of 2",
  );
  const { name } = await claim(berth, "c1");
  await claim(berth, "c2");
  expect(await outcome(claim(berth, "c3"))).toBe("QUOTA_EXCEEDED");
  expect(await outcome(berth.client.snapshots.forkActor({ actor: ref(name), names: ["b1"] }))).toBe(
    "QUOTA_EXCEEDED",
  );

  await setQuota(berth, "default", { actors: 5 });
  await poolWith(berth, { ready: 3, Filled: "FALSE QuotaExceeded" });
});

describe("a queued resume", () => {
  test("waits for quota, and holds up no other tenant", async ({ berth }) => {
    await arrange(berth, { running: 1 }, 2);
    await berth.runningActor("a1");
    await berth.runningActor("team/b1");
    for (const path of ["a2", "team/b2"]) await berth.actor(path);
    const [own, other] = [await enqueue(berth, "a2"), await enqueue(berth, "team/b2")];
    expect(messageOf(await berth.getActor("a2"), "Ready")).toContain("quota of 1");

    await berth.suspend("team/b1");
    expect(stateOf(await other.placed)).toBe("RUNNING");
    await berth.suspend("a1");
    expect(stateOf(await own.placed)).toBe("RUNNING");
  });

  test("is served when a worker of another class gives the quota back", async ({ berth }) => {
    await arrange(berth, { running: 1 });
    await berth.registeredWorker("w2", { sandboxClass: "microvm" });
    await berth.template("vm", { sandboxClass: "microvm" });
    await berth.runningActor("a1");
    await berth.actor("a2", { template: "vm" });
    const { placed } = await enqueue(berth, "a2");
    await berth.suspend("a1");
    expect(hostOf(await berth.getActor("a2"))).toBe("w2");
    await placed;
  });

  test("is served when a resize on another worker gives the quota back", async ({ berth }) => {
    await arrange(berth, { resources: resources({ cpu: "1" }) });
    await berth.registeredWorker("w2", { sandboxClass: "microvm", cpu: "1" });
    await berth.template("vm", { sandboxClass: "microvm", cpu: "500m" });
    await berth.runningActor("a1");
    await berth.actor("a2", { template: "vm" });
    const { placed } = await enqueue(berth, "a2");
    await resize(berth, "a1", { cpu: "500m" });
    expect(hostOf(await berth.getActor("a2"))).toBe("w2");
    await placed;
  });

  test("that waits for room costs no search of the fleet when quota comes back", async ({ berth }) => {
    const create = vi.spyOn(FLEET, "create");
    onTestFinished(() => create.mockRestore());
    await berth.restart();
    const choose = vi.spyOn(create.mock.results.at(-1)!.value, "choose");
    await arrange(berth, { running: 100 });
    await berth.template("vm", { sandboxClass: "microvm" });
    await berth.runningActor("a1");
    await berth.actor("a2", { template: "vm" });
    const { hangUp } = await enqueue(berth, "a2");
    expect(choose).toHaveBeenCalled();
    choose.mockClear();
    await berth.suspend("a1");
    expect(choose).not.toHaveBeenCalled();
    hangUp();
  });

  test("is served with all the others when the quota is raised or deleted", async ({ berth }) => {
    await arrange(berth, { running: 0 }, 300);
    await berth.template("small");
    const all = names("a", 300);
    await Promise.all(all.map((name) => berth.actor(name, { template: "small" })));
    const placed = Promise.all(
      all.map((name) => berth.control.resumeActor({ actor: ref(name), queueSeconds: 600 })),
    );
    await expect
      .poll(async () => (await berth.client.survey.summarizeFleet({})).waiting)
      .toMatchObject([{ reason: "QUOTA_EXCEEDED", actors: 300 }]);
    await setQuota(berth, "default", { running: 200 });
    expect((await used(berth)).running).toBe(200);
    await berth.client.quotas.deleteQuota({ quota: { name: "default" } });
    await placed;
  });
});

test("a lowered quota does not block an evacuation, and an evacuee that waits keeps its part", async ({
  berth,
}) => {
  const leaving = await berth.agent("w1", { script: { SAVED: "hold" } });
  await berth.runnableTemplate();
  await berth.runningActor("a1");
  await berth.agent("w2");
  await setQuota(berth, "default", { running: 0 });
  await evacuate(berth, "w1");
  await berth.client.capacity.cordonWorker({ worker: { name: "w2" } });
  leaving.release();
  await evacuationWith(berth, "w1", { moves: ["a1 WAITING"] });
  expect((await used(berth)).running).toBe(1);
  await berth.client.capacity.uncordonWorker({ worker: { name: "w2" } });
  await evacuationWith(berth, "w1", { state: "COMPLETE", moved: 1 });
});

test.for([
  [[], { key: "spot", value: "yes" }, "QUOTA_EXCEEDED"],
  [[{ key: "spot", value: "yes" }], { key: "spot", value: "yes" }, "OK"],
  [[{ key: "spot", value: "" }], { key: "spot", operator: "Exists" }, "QUOTA_EXCEEDED"],
  [[{ key: "spot", operator: "Exists" }], { key: "spot", value: "no" }, "OK"],
  [[{ key: "spot", operator: "Exists" }], { operator: "Exists" }, "QUOTA_EXCEEDED"],
  [[{ operator: "Exists" }], { operator: "Exists" }, "OK"],
])("where %j are allowed, tolerating %j gives %s", async ([tolerations, toleration, expected], { berth }) => {
  await arrange(berth, { allowed: { tolerations } });
  await berth.runnableTemplate("team/spot", { tolerations: [toleration] });
  expect(await outcome(berth.runningActor("a1", { template: "team/spot" }))).toBe(expected);
});

test("a quota needs its atespace, goes with it, and names what is wrong with it", async ({ berth }) => {
  expect(await outcome(setQuota(berth, "team", {}))).toBe("ATESPACE_MISSING");
  await berth.atespace("team");
  expect(await invalidFields(setQuota(berth, "team", { running: -1, resources: gpus("0.5") }))).toEqual([
    "quota.resources.limits[0].quantity",
    "quota.running",
  ]);
  await setQuota(berth, "team", { running: 1 });
  await berth.withoutWrites(() => setQuota(berth, "team", { running: 1 }));
  await berth.control.deleteAtespace({ atespace: { name: "team" } });
  expect((await berth.client.quotas.listQuotas({})).quotas).toEqual([]);
});

test("a named resource is booked as cpu is, outlasts a resize, and can have a quota", async ({ berth }) => {
  await arrange(berth);
  await berth.worker("gpu");
  const register = (count) =>
    berth.workerService.registerWorker({
      worker: { name: "gpu" },
      capacity: { actors: 8, resources: { limits: [...gpus(count).limits, { name: "cpu", quantity: "8" }] } },
      defaultRuntime: { sandboxClass: "gvisor" },
    });
  await register(2);
  await berth.runnableTemplate("train", { resources: gpus(1) });
  for (const name of ["a1", "a2"])
    expect(hostOf(await berth.runningActor(name, { template: "train" }))).toBe("gpu");
  expect((await refusal(berth.runningActor("a3", { template: "train" }))).message).toContain(
    `needs 1 ${GPU}`,
  );
  await resize(berth, "a1", { cpu: "2" });
  expect(sizeOf((await berth.getWorker("gpu")).status!.allocated!.resources)).toEqual({
    cpu: "2",
    [GPU]: "2",
  });
  expect(await (await berth.fetch("/metrics")).text()).toContain(
    `berth_named_resources{ate_sandbox_class="gvisor",resource="${GPU}",state="booked"} 2`,
  );

  await register(1);
  await berth.checkLedger();
  await register(4);
  await setQuota(berth, "default", { resources: gpus(2) });
  expect(await outcome(berth.resume("a3"))).toBe("QUOTA_EXCEEDED");
  expect(stateOf(await berth.runningActor("plain"))).toBe("RUNNING");
});

test("a worker that is low on disk takes no actors until it is not", async ({ berth }) => {
  const agent = await berth.agent("w1");
  agent.silent = true;
  await berth.runnableTemplate();
  agent.send({ case: "heartbeat", value: { lowDisk: "200Mi is free" } });
  await agent.caughtUp();
  expect((await refusal(berth.runningActor("a1"))).message).toContain("1 low on disk");
  const { placed } = await enqueue(berth, "a1");
  agent.send({ case: "heartbeat", value: {} });
  expect(hostOf(await placed)).toBe("w1");
});
