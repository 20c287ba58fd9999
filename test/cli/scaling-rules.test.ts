import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { WorkerSchema, WorkerState } from "../../src/index.js";
import { DELETION_COST, isUnused, LOWEST_COST, nextMove } from "../../src/kubernetes/scaling-rules.js";
import { resources } from "../support/driver.js";

/** A pod whose worker has 4 slots and 4 cpus. */
function podOf(kind: string) {
  const leaving = ["retired", "marked"].includes(kind);
  const pod = {
    metadata: { name: kind, annotations: kind === "marked" ? { [DELETION_COST]: LOWEST_COST } : {} },
    status: {
      phase: kind === "pending" ? "Pending" : "Running",
      conditions: [{ type: "Ready", status: ["pending", "unready"].includes(kind) ? "False" : "True" }],
    },
  };
  const worker = create(WorkerSchema, {
    status: {
      state: leaving || kind === "drained" ? WorkerState.DRAINING : WorkerState.ACTIVE,
      conditions: leaving ? [{ type: "Retired" }] : [],
      defaultRuntime: { sandboxClass: "gvisor" },
      capacity: { actors: 4, resources: resources({ cpu: "4" }) },
      allocated: { actors: { full: 4, half: 2, unready: 4 }[kind] ?? 0 },
    },
  });
  return { pod, worker: kind === "pending" ? undefined : worker };
}

test.for([
  ["demand is met by slots", "full", { slots: 5 }, { replicas: 3 }],
  ["or by cpu, if that needs more", "full", { slots: 3, cpuCores: 9 }, { replicas: 4 }],
  ["less the room that is free", "half half", { slots: 8 }, { replicas: 3 }],
  ["less the pods that are starting", "full pending pending", { slots: 5 }, undefined],
  ["a step is bounded", "full", { slots: 1000 }, { replicas: 5 }],
  ["and so is the pool", "full full full full full", { slots: 1000 }, { replicas: 8 }],
  ["an empty pool starts with one pod", "", { slots: 9, min: 0 }, { replicas: 1 }],
  ["demand that an idle worker does not meet adds nothing", "full idle", { slots: 9 }, undefined],
  ["and keeps only that worker", "full idle idle idle", { slots: 9 }, { call: "retire", count: 2 }],
  ["idle workers are retired down to the minimum", "idle idle idle", {}, { call: "retire", count: 2 }],
  ["a retired pod is marked first", "full retired", {}, { call: "mark" }],
  [
    "and then goes, with the Pending pods that Kubernetes takes before it",
    "full marked pending",
    {},
    { replicas: 1 },
  ],
  ["but not twice", "full full marked", { replicas: 2 }, { call: "wait" }],
  ["nor during a rollout", "full marked", { updatedReplicas: 1 }, { call: "wait" }],
  ["nor while a busy pod is not Ready", "unready marked", {}, { call: "wait" }],
  ["which does not stop growth", "unready marked", { slots: 1 }, { replicas: 3 }],
  ["a worker that was only drained stays", "full drained", {}, undefined],
  ["Pending pods go once the demand has", "full pending", {}, { replicas: 1 }],
] as const)("%s", ([, kinds, given, move]) => {
  const pods = kinds.split(" ").filter(Boolean).map(podOf);
  const {
    slots = 0,
    cpuCores = 0,
    min = 1,
    replicas = pods.length,
    updatedReplicas = pods.length,
  } = given as Record<string, number>;
  const deployment = { spec: { replicas }, status: { replicas: pods.length, updatedReplicas } };
  const unmet = slots ? [{ slots, cpuCores, memoryBytes: 0 }] : [];
  expect(nextMove({ deployment, pods, unmet }, { min, max: 8 }, pods.filter(isUnused))).toEqual(
    move && expect.objectContaining(move),
  );
});
