import type { VNode } from "preact";
import type { Worker, WorkerResources } from "../../../gen/ateapi/worker_pb.js";
import { candidateOf } from "../../../src/model/candidate.js";
import { toUnits } from "../../../src/model/quantity.js";
import { workerSize } from "../../../src/model/size.js";
import { meters, type Sums } from "../parts/meters.js";
import { Empty } from "../parts/section.js";
import { badge } from "../parts/values.js";
import { STANDINGS, wordFor } from "../words.js";

export function standingBadge(worker: Worker): VNode {
  return badge(wordFor(STANDINGS, candidateOf(worker).standing));
}

export function workerMeters({ status }: Worker): (VNode | undefined)[] {
  return meters(sumsOf(status?.allocated), sumsOf(status?.capacity));
}

export function poolText({
  workerNamespace,
  workerPool,
}: Pick<Worker, "workerNamespace" | "workerPool">): string {
  return workerNamespace === "default" ? workerPool : `${workerNamespace}/${workerPool}`;
}

export function NoWorkers(): VNode {
  return <Empty command="berth create worker w1">There are no workers yet. Add one with</Empty>;
}

function sumsOf(resources: WorkerResources | undefined): Sums {
  const { slots, cpu, memory } = workerSize(resources);
  return { slots, cpuCores: toUnits(cpu), memoryBytes: toUnits(memory) };
}
