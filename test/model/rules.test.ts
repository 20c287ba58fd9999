import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { expect, test } from "vitest";
import { ActorSchema, ActorState, SalvageState } from "../../gen/ateapi/actor_pb.js";
import { SandboxRuntimeSchema } from "../../gen/ateapi/common_pb.js";
import { TolerationSchema } from "../../gen/ateapi/template_pb.js";
import {
  TaintSchema,
  WorkerSchema,
  WorkerState,
  type WorkerStatusSchema,
} from "../../gen/ateapi/worker_pb.js";
import { WorkerStanding } from "../../gen/berth/v1/survey_pb.js";
import { isSettled, latestSnapshot, localSnapshot, phaseOf } from "../../src/model/actor.js";
import { candidateOf } from "../../src/model/candidate.js";
import { falseBecause, withCondition } from "../../src/model/conditions.js";
import { SNAPSHOT_STREAMS, snapshotFeaturesOf } from "../../src/model/features.js";
import { invalid } from "../../src/model/refusal.js";
import { checkClass } from "../../src/model/sandbox-class.js";
import { actorSize, fits, NOTHING, toAllocated, toResources } from "../../src/model/size.js";
import { tolerates } from "../../src/model/taints.js";

function worker(status: Omit<MessageInitShape<typeof WorkerStatusSchema>, "$typeName"> = {}) {
  const registered = { state: WorkerState.ACTIVE, defaultRuntime: { sandboxClass: "gvisor" } };
  return create(WorkerSchema, {
    metadata: { name: "w1" },
    status: { ...registered, capacity: { actors: 4 }, ...status },
  });
}

const { SUSPENDED, RESUMING, RUNNING, CRASHED } = ActorState;

test.for([
  [SUSPENDED, true, { state: SUSPENDED, conditions: [{ type: "Ready", reason: "Paused" }] }],
  ["waiting", true, { state: SUSPENDED, conditions: [{ type: "Ready", reason: "Waiting" }] }],
  [RESUMING, false, { state: RESUMING }],
  ["resizing", true, { state: RUNNING, conditions: [{ type: "Resizing" }] }],
  ["salvaging", true, { state: CRASHED, crash: { salvage: { state: SalvageState.PENDING } } }],
  [CRASHED, true, { state: CRASHED, crash: { salvage: { state: SalvageState.SAVED } } }],
])("an actor's phase is %s", ([phase, settled, status]) => {
  const actor = create(ActorSchema, { status });
  expect([phaseOf(actor), isSettled(actor)]).toEqual([phase, settled]);
});

test("an actor's local snapshot need not be its latest", () => {
  const snapshots = [{ uuid: "old" }, { uuid: "local", locality: "w1" }, { uuid: "new" }];
  const actor = create(ActorSchema, { status: { snapshots } });
  expect([localSnapshot(actor)?.uuid, latestSnapshot(actor)?.uuid]).toEqual(["local", "new"]);
});

const BENCHED = { agent: { session: "s" }, conditions: [{ type: "Benched" }] };

test.for([
  ["IDLE", true, {}],
  ["PARTIAL", true, { allocated: { actors: 3 } }],
  ["FULL", true, { allocated: { actors: 4 } }],
  ["NO_SLOTS", true, { capacity: {} }],
  ["BENCHED", false, BENCHED],
  ["DISCONNECTED", false, { ...BENCHED, agent: {} }],
  ["CORDONED", false, { cordoned: true, agent: {} }],
  ["UNAVAILABLE", false, { cordoned: true, state: WorkerState.UNAVAILABLE }],
  ["DRAINING", false, { cordoned: true, state: WorkerState.DRAINING }],
  ["UNREGISTERED", false, { defaultRuntime: undefined, state: WorkerState.DRAINING }],
])("a worker's standing is %s", ([standing, available, status]) => {
  expect(candidateOf(worker(status))).toMatchObject({ standing: WorkerStanding[standing], available });
});

test("a worker's load is that of its fullest resource", () => {
  const amounts = (actors: number, cpu: bigint) => ({ actors, resources: toResources({ ...NOTHING, cpu }) });
  expect(candidateOf(worker({ capacity: amounts(4, 4n), allocated: amounts(1, 3n) })).load).toBe(0.75);
});

test("the first report fixes a worker's class, for every runtime that it reports", () => {
  const microvm = create(SandboxRuntimeSchema, { sandboxClass: "microvm" });
  expect(() => checkClass(worker({ defaultRuntime: undefined }), microvm, [microvm])).not.toThrow();
  expect(() => checkClass(worker(), microvm, [])).toThrow("cannot register as microvm");
  expect(() => checkClass(worker(), { sandboxClass: "gvisor" }, [microvm])).toThrow("cannot restore");
});

test("a snapshot needs the stream feature only if its writer has it", () => {
  expect(snapshotFeaturesOf(worker({ agent: { features: ["other"] } }))).toEqual([]);
  const features = ["other", SNAPSHOT_STREAMS];
  expect(snapshotFeaturesOf(worker({ agent: { features } }))).toEqual([SNAPSHOT_STREAMS]);
});

test.for([
  [{ key: "gpu", value: "a100" }, true],
  [{ key: "gpu", value: "h100" }, false],
  [{ key: "gpu", operator: "Exists" }, true],
  [{ key: "spot", operator: "Exists" }, false],
  [{ operator: "Exists" }, true],
])("the toleration %j tolerates gpu=a100: %s", ([toleration, expected]) => {
  const taint = create(TaintSchema, { key: "gpu", value: "a100" });
  expect(tolerates([create(TolerationSchema, toleration)], taint)).toBe(expected);
});

test("a size fits exactly, and ignores a shortage of what it does not need", () => {
  const need = { slots: 1, cpu: 2n, memory: 0n };
  expect(fits(need, { slots: 1, cpu: 2n, memory: -5n })).toBe(true);
  expect(fits(need, { slots: 1, cpu: 1n, memory: 5n })).toBe(false);
  expect(fits(need, { slots: 0, cpu: 2n, memory: 5n })).toBe(false);
  expect([actorSize(toResources(need)), toAllocated(NOTHING)]).toEqual([need, undefined]);
});

test("a condition's time moves with its reason, and not with its message", () => {
  const set = (conditions, reason: string, message: string, seconds: number) =>
    withCondition(conditions, falseBecause("Ready", { reason, message }), timestampFromMs(1000 * seconds));
  const reworded = set(set([], "Waiting", "full", 1), "Waiting", "still full", 2);
  expect(reworded).toMatchObject([{ message: "still full", time: { seconds: 1n } }]);
  expect(set(reworded, "Starting", "placed", 3)).toMatchObject([{ time: { seconds: 3n } }]);
});

test("a refusal of many fields names the first, and counts the rest", () => {
  const { message, details } = invalid(Array(1000).fill({ field: "name", description: "is bad" }));
  expect(message.length).toBeLessThan(2000);
  expect(message).toMatch(new RegExp(`^name: is bad; .*; and ${1000 - details.violations!.length} more$`));
});
