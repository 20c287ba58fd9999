import { create } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, test } from "vitest";
import { WorkerSchema, WorkerState } from "../../gen/ateapi/worker_pb.js";
import { PlacementRule } from "../../gen/berth/v1/fleet_pb.js";
import { Fleet } from "../../src/scheduler/fleet.js";

const sizes = (slotsMax) => fc.record({ slots: fc.nat(slotsMax), cpu: fc.nat(4), memory: fc.nat(4) });
const labels = fc.dictionary(fc.constantFrom("zone", "gpu", "constructor"), fc.constantFrom("a", "b"), {
  maxKeys: 2,
});
const classes = fc.constantFrom("gvisor", "gvisor", "microvm");
const sometimes = (...values) => fc.constantFrom(undefined, undefined, undefined, undefined, ...values);
const taints = fc.dictionary(fc.constantFrom("gpu", "spot"), fc.constantFrom("", "a"), {
  noNullPrototype: true,
});
/** As `key=value`, `key` for any value of it, or the empty text for any taint. */
const tolerations = fc.subarray(["gpu=", "gpu=a", "spot=a", "spot", ""], { maxLength: 2 });
const workers = fc.record({
  taints: fc.oneof(fc.constant({}), fc.constant({}), taints),
  cordoned: sometimes(true),
  sandboxClass: fc.option(classes, { nil: undefined }),
  state: fc.constantFrom(WorkerState.ACTIVE, WorkerState.ACTIVE, WorkerState.ACTIVE, WorkerState.DRAINING),
  labels,
  store: fc.constantFrom("s1", "s1", "s2"),
  schema: fc.constantFrom("v1", "v1", "v2"),
  capacity: sizes(6),
  booked: sizes(3),
});
const demands = fc.record({
  sandboxClass: classes,
  labels,
  tolerations,
  cpu: fc.nat(2),
  memory: fc.nat(2),
  holder: sometimes("w0", "w1"),
  store: sometimes("s1"),
  schema: sometimes("v1", "v2"),
});
const steps = fc.array(fc.tuple(fc.nat(30), fc.option(workers, { nil: undefined })), {
  minLength: 20,
  maxLength: 120,
});

function toWorker(
  name,
  { sandboxClass, state, cordoned, labels, taints = {}, store, schema, capacity, booked },
) {
  const resources = ({ slots, ...size }) => ({
    actors: slots,
    resources: { limits: Object.entries(size).map(([name, amount]) => ({ name, quantity: String(amount) })) },
  });
  return create(WorkerSchema, {
    metadata: { name },
    labels: { ...labels },
    taints: Object.entries<string>(taints).map(([key, value]) => ({ key, value })),
    status: {
      state,
      cordoned,
      defaultRuntime: sandboxClass && { sandboxClass, version: { schemaVersion: schema } },
      agent: { session: "open", snapshotStore: store },
      capacity: resources(capacity),
      allocated: resources(booked),
    },
  });
}

function toDemand({ sandboxClass, labels, tolerations = [], cpu, memory, holder, store, schema }) {
  const size = { slots: 1, cpu: BigInt(cpu * 1e9), memory: BigInt(memory * 1e9) };
  return {
    sandboxClass,
    labels: Object.entries<string>(labels),
    tolerations: tolerations
      .map((text) => text.split("="))
      .map(([key, value]) => ({
        key,
        operator: value === undefined ? "Exists" : "Equal",
        value: value ?? "",
      })),
    size,
    holder,
    store,
    features: [],
    memoryOf: schema && { version: { schemaVersion: schema, attributes: [] } },
  };
}

/** The oracle: the rules as the manual gives them, on plain numbers, sharing no code with the index. */
function failedRule(worker, demand) {
  const short = (resource, need) => need > 0 && worker.booked[resource] + need > worker.capacity[resource];
  if (!worker.sandboxClass) return PlacementRule.REGISTERED;
  if (worker.sandboxClass !== demand.sandboxClass) return PlacementRule.CLASS;
  if (worker.state !== WorkerState.ACTIVE || worker.cordoned) return PlacementRule.AVAILABLE;
  if (Object.keys(demand.labels).some((key) => worker.labels[key] !== demand.labels[key]))
    return PlacementRule.SELECTOR;
  const tolerated = ([key, value]) =>
    ["", key, `${key}=${value}`].some((each) => demand.tolerations.includes(each));
  if (!Object.entries(worker.taints).every(tolerated)) return PlacementRule.TAINT;
  if (demand.holder && demand.holder !== worker.name) return PlacementRule.SNAPSHOT;
  if (demand.store && demand.store !== worker.store) return PlacementRule.SNAPSHOT;
  if (demand.schema && demand.schema !== worker.schema) return PlacementRule.RUNTIME;
  if (short("slots", 1) || short("cpu", demand.cpu) || short("memory", demand.memory))
    return PlacementRule.ROOM;
  return undefined;
}

const byId = ({ eligible, excluded }) => ({
  eligible,
  excluded: excluded.map(([{ id }, workers]) => [id, workers]),
});

function loadOf({ booked, capacity }) {
  return Math.min(
    1,
    Math.max(...Object.keys(booked).map((each) => booked[each] && booked[each] / capacity[each])),
  );
}

test.each(["spread", "pack"] as const)(
  "under %s the index agrees with a scan as workers change",
  (policy) => {
    let [placements, despiteTaints] = [0, 0];
    const property = fc.property(
      steps,
      fc.array(demands, { minLength: 1, maxLength: 5 }),
      (changes, shapes) => {
        const fleet = new Fleet({ placement: policy });
        const model = new Map();
        for (const [number, worker] of changes) {
          const name = `w${number}`;
          fleet.replace(fleet.candidate(name)?.worker, worker && toWorker(name, worker));
          if (worker) model.set(name, { ...worker, name });
          else model.delete(name);

          const demand = shapes[number % shapes.length];
          const verdicts = [...model.values()].map((each) => failedRule(each, demand));
          const eligible = [...model.values()].filter((_, index) => verdicts[index] === undefined);
          const excluded = [...new Set(verdicts.filter(Boolean))]
            .sort()
            .map((rule) => [rule, verdicts.filter((each) => each === rule).length]);
          const best = fleet.choose(toDemand(demand));
          expect(byId(fleet.tally(toDemand(demand)))).toEqual({ eligible: eligible.length, excluded });
          expect(best !== undefined).toBe(eligible.length > 0);
          if (!best) continue;

          placements++;
          const chosen = model.get(best.metadata!.name);
          expect(eligible).toContain(chosen);
          if (best.taints.length > 0) despiteTaints++;
          const ideal = (policy === "spread" ? Math.min : Math.max)(...eligible.map(loadOf));
          expect(Math.abs(loadOf(chosen) - ideal)).toBeLessThanOrEqual(1 / 32);
        }
        const counted = fleet.census.pools().flatMap((pool) => Object.values(pool.workers));
        expect(counted.reduce((sum, count) => sum + count, 0)).toBe(model.size);
      },
    );
    fc.assert(property, { seed: 1207, numRuns: 200 });
    expect(placements).toBeGreaterThan(300);
    expect(despiteTaints).toBeGreaterThan(10);
  },
);

/** A fleet of idle workers in one zone, each with a label of its own, that counts the looks at their labels. */
function watchedFleet(workers) {
  const fleet = new Fleet({ placement: "spread" });
  const capacity = { slots: 1, cpu: 0, memory: 0 };
  const idle = {
    sandboxClass: "gvisor",
    state: WorkerState.ACTIVE,
    capacity,
    booked: { ...capacity, slots: 0 },
  };
  let looks = 0;
  for (let number = 0; number < workers; number++) {
    const worker = toWorker(`w${number}`, { ...idle, labels: {} });
    worker.labels = new Proxy(
      { zone: "a", host: `h${number}` },
      { get: (target, key) => (looks++, target[key]) },
    );
    fleet.replace(undefined, worker);
  }
  const looksDuring = (action) => ((looks = 0), action(), looks);
  return { fleet, looksDuring };
}

const wanting = (labels, cpu = 0) => toDemand({ sandboxClass: "gvisor", labels, cpu, memory: 0 });

test("a placement looks at no worker once its shape is known, and an evicted shape is rebuilt whole", () => {
  const { fleet, looksDuring } = watchedFleet(100);
  const demand = wanting({ zone: "a" });
  expect(looksDuring(() => fleet.tally(demand))).toBe(100);
  expect(looksDuring(() => expect(fleet.choose(demand)).toBeDefined())).toBe(0);

  for (let cpu = 1; cpu <= 300; cpu++) fleet.tally(wanting({}, cpu));
  fleet.replace(fleet.candidate("w0")!.worker, undefined);
  expect(looksDuring(() => expect(fleet.tally(demand).eligible).toBe(99))).toBe(99);
});

test("actors that are pinned by a label look at their own worker alone, placed or refused", () => {
  const { fleet, looksDuring } = watchedFleet(100);
  fleet.tally(wanting({ host: "h0" }));
  const pinned = () => {
    expect(fleet.choose(wanting({ zone: "a", host: "h7" }))?.metadata?.name).toBe("w7");
    expect(byId(fleet.tally(wanting({ host: "h8" }, 1)))).toEqual({
      eligible: 0,
      excluded: [
        [PlacementRule.SELECTOR, 99],
        [PlacementRule.ROOM, 1],
      ],
    });
  };
  expect(looksDuring(pinned)).toBeLessThan(10);
});

test("a shape that nobody asks for stops costing anything", () => {
  const { fleet, looksDuring } = watchedFleet(10);
  const demand = wanting({ zone: "a" });
  fleet.tally(demand);
  const { worker } = fleet.candidate("w0")!;
  const churn = () => {
    for (let change = 0; change < 5000; change++) fleet.replace(worker, worker);
  };
  expect(looksDuring(churn)).toBeLessThan(1000);
  expect(fleet.tally(demand).eligible).toBe(10);
});
