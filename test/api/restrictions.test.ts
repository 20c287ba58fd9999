import { expect } from "vitest";
import { test } from "../support/berth.js";
import { createPool, enqueue, evacuate, resize } from "../support/capacity.js";
import { hostOf, names, ref } from "../support/driver.js";
import { invalidFields, outcome, refusal } from "../support/refusals.js";

const GPU = { key: "gpu", value: "a100" };
const taint = (berth, changes) => berth.client.capacity.taintWorker({ worker: { name: "w1" }, ...changes });
const manyTaints = (count) => names("k", count).map((key) => ({ key }));

test("tolerations match a taint as Kubernetes' do, and none relaxes the class", async ({ berth }) => {
  await berth.control.createWorker({ worker: { metadata: { name: "w1" }, taints: [GPU] } });
  await berth.register("w1", { actors: 20 });
  const cases = [
    [[GPU], "OK"],
    [[{ ...GPU, operator: "Equal", effect: "NoSchedule" }], "OK"],
    [[{ key: "gpu", operator: "Exists" }], "OK"],
    [[{ key: "spot" }, { operator: "Exists" }], "OK"],
    [[], "NO_MATCHING_WORKER"],
    [[{ key: "gpu" }], "NO_MATCHING_WORKER"],
    [[{ key: "gpu", value: "t4" }], "NO_MATCHING_WORKER"],
    [[{ key: "spot", operator: "Exists" }], "NO_MATCHING_WORKER"],
    [[{ operator: "Exists" }], "NO_MATCHING_WORKER", "microvm"],
  ];
  const results = cases.map(async ([tolerations, , sandboxClass = "gvisor"], index) => {
    await berth.runnableTemplate(`t${index}`, { tolerations, sandboxConfig: { sandboxClass } });
    return outcome(berth.runningActor(`a${index}`, { template: `t${index}` }));
  });
  expect(await Promise.all(results)).toEqual(cases.map(([, expected]) => expected));
});

test("a taint moves nobody, is named by explain, and goes only when it is removed", async ({ berth }) => {
  await Promise.all([berth.runnableTemplate("web", { tolerations: [GPU] }), berth.registeredWorker("w1")]);
  await Promise.all([berth.runningActor("resident"), berth.actor("a1")]);
  await taint(berth, { add: [GPU, { key: "spot", value: "old" }] });
  await taint(berth, { add: [{ key: "spot", value: "yes" }] });
  await berth.withoutWrites(() => taint(berth, { add: [GPU], remove: ["absent"] }));
  await berth.register("w1", { actors: 5 });
  const { metadata } = await berth.getWorker("w1");
  await berth.control.updateWorker({ worker: { metadata, labels: { zone: "a" } } });

  expect(hostOf(await berth.getActor("resident"))).toBe("w1");
  expect((await berth.explain("a1")).exclusions).toMatchObject([
    { workers: 1, description: "with a taint that is not tolerated (spot=yes)" },
  ]);
  await berth.client.capacity.cordonWorker({ worker: { name: "w1" } });
  expect((await berth.explain("a1")).exclusions).toMatchObject([{ description: "unavailable (1 cordoned)" }]);
  expect((await refusal(berth.resume("a1"))).message).toContain("explain says if any is cordoned");
  const scrape = await berth.metrics();
  expect(scrape.series("berth_workers_restricted").map(({ value }) => value)).toEqual([1, 1]);
  await berth.client.capacity.uncordonWorker({ worker: { name: "w1" } });

  const { placed } = await enqueue(berth, "a1");
  await taint(berth, { remove: ["spot"] });
  expect(hostOf(await placed)).toBe("w1");
});

test("bad input is refused by its field, and changes nothing", async ({ berth }) => {
  await Promise.all([berth.template(), berth.registeredWorker("w1")]);
  await berth.runningActor("a1");
  await taint(berth, { add: [GPU] });
  const { capacity, warmPools } = berth.client;
  const gpus = { limits: [{ name: "gpu", quantity: "1" }] };
  const tolerating = (toleration) => berth.runnableTemplate("t", { tolerations: [toleration] });
  const cases = [
    [() => resize(berth, "a1", { cpu: "0" }), "resources.limits[0].quantity"],
    [() => resize(berth, "a1", { cpu: "1", memory: "-1Gi" }), "resources.limits[1].quantity"],
    [() => resize(berth, "a1", { cpu: "lots" }), "resources.limits[0].quantity"],
    [() => resize(berth, "a1", {}), "resources"],
    [() => capacity.resizeActor({ actor: ref("a1"), resources: {} }), "resources"],
    [() => capacity.resizeActor({ actor: ref("a1"), resources: gpus }), "resources.limits[0].name"],
    [() => taint(berth, { add: [{ value: "v" }] }), "add[0].key"],
    [() => taint(berth, { add: [{ key: "k", value: "v:NoExecute" }] }), "add[0].value"],
    [() => taint(berth, { add: [GPU, GPU] }), "add[1].key"],
    [() => taint(berth, { add: manyTaints(32) }), "add"],
    [() => taint(berth, { remove: ["a b"] }), "remove[0]"],
    [
      () => berth.control.createWorker({ worker: { metadata: { name: "w2" }, taints: [{ key: "a b" }] } }),
      "worker.taints[0].key",
    ],
    [() => tolerating({ key: "k", operator: "In" }), "actor_template.tolerations[0].operator"],
    [() => tolerating({ key: "k", effect: "NoExecute" }), "actor_template.tolerations[0].effect"],
    [() => tolerating({ value: "v" }), "actor_template.tolerations[0].key"],
    [() => tolerating({ ...GPU, operator: "Exists" }), "actor_template.tolerations[0].value"],
    ...[0, -1, 10_001].map((size) => [() => createPool(berth, size), "warm_pool.size"]),
    ...[-1, 10_001].map((size) => [() => warmPools.scaleWarmPool({ warmPool: ref("p"), size }), "size"]),
    ...["", "a b", "x".repeat(129)].map((id) => [
      () => warmPools.claimActor({ warmPool: ref("p"), id }),
      "id",
    ]),
    [() => berth.control.resumeActor({ actor: ref("a1"), queueSeconds: 3601 }), "queue_seconds"],
    [() => evacuate(berth, "w1", { timeoutSeconds: -1 }), "timeout_seconds"],
  ];
  await berth.withoutWrites(async () => {
    const fields = await Promise.all(cases.map(([call]) => invalidFields(call())));
    expect(fields).toEqual(cases.map(([, field]) => [field]));
    expect(await outcome(createPool(berth, 1, { template: "absent" }))).toBe("TEMPLATE_MISSING");
    expect(await outcome(createPool(berth, 1, { path: "absent/p" }))).toBe("ATESPACE_MISSING");
    const absent = [
      resize(berth, "absent", { cpu: "1" }),
      evacuate(berth, "absent"),
      capacity.cordonWorker({ worker: { name: "absent" } }),
      warmPools.scaleWarmPool({ warmPool: ref("absent"), size: 1 }),
    ];
    expect(await Promise.all(absent.map(outcome))).toEqual(absent.map(() => "NOT_FOUND"));
  });
});
