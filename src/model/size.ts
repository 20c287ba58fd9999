import type { Limits, Resources } from "../../gen/ateapi/common_pb.js";
import type { WorkerResources } from "../../gen/ateapi/worker_pb.js";
import { formatQuantity, parseQuantity, type ResourceName } from "./quantity.js";

/** Slots, with cpu and memory in billionths: what a worker has, or what actors book. */
export interface Size {
  readonly slots: number;
  readonly cpu: bigint;
  readonly memory: bigint;
}

export const NOTHING: Size = { slots: 0, cpu: 0n, memory: 0n };
export const RESOURCE_NAMES: readonly ResourceName[] = ["cpu", "memory"];

/** A placement reads a dozen quantities, and a fleet has few different ones. */
const AMOUNTS_REMEMBERED_MAX = 4096;
const amounts = new Map<string, bigint>();

/** What one actor with these resources books. */
export function actorSize(resources: Resources | undefined): Size {
  return { slots: 1, cpu: amountOf(resources, "cpu"), memory: amountOf(resources, "memory") };
}

export function workerSize(resources: WorkerResources | undefined): Size {
  return resources ? { ...actorSize(resources.resources), slots: resources.actors } : NOTHING;
}

export function plus(a: Size, b: Size): Size {
  return { slots: a.slots + b.slots, cpu: a.cpu + b.cpu, memory: a.memory + b.memory };
}

export function minus(a: Size, b: Size): Size {
  return { slots: a.slots - b.slots, cpu: a.cpu - b.cpu, memory: a.memory - b.memory };
}

export function larger(a: Size, b: Size): Size {
  return {
    slots: Math.max(a.slots, b.slots),
    cpu: a.cpu > b.cpu ? a.cpu : b.cpu,
    memory: a.memory > b.memory ? a.memory : b.memory,
  };
}

export function sameSize(a: Size, b: Size): boolean {
  return a.slots === b.slots && a.cpu === b.cpu && a.memory === b.memory;
}

/** Needing none of a resource fits even a worker that is over its capacity in it. */
export function fits(need: Size, free: Size): boolean {
  return (
    need.slots <= free.slots &&
    (need.cpu === 0n || need.cpu <= free.cpu) &&
    (need.memory === 0n || need.memory <= free.memory)
  );
}

/** The form of `status.allocated`, which is absent when nothing is booked. */
export function toAllocated(size: Size): WorkerResources | undefined {
  if (size.slots === 0) return undefined;
  return { $typeName: "ateapi.WorkerResources", actors: size.slots, resources: toResources(size) };
}

export function describeSize(size: Size): string {
  return `${size.slots} slots, ${formatQuantity("cpu", size.cpu)} cpu, ${formatQuantity("memory", size.memory)} memory`;
}

export function toResources(size: Size): Resources | undefined {
  const limits = RESOURCE_NAMES.filter((name) => size[name] > 0n).map((name): Limits => ({
    $typeName: "ateapi.Limits",
    name,
    quantity: formatQuantity(name, size[name]),
  }));
  return limits.length > 0 ? { $typeName: "ateapi.Resources", limits } : undefined;
}

function amountOf(resources: Resources | undefined, name: ResourceName): bigint {
  const limit = resources?.limits.find((each) => each.name === name);
  if (!limit) return 0n;
  const known = amounts.get(limit.quantity);
  if (known !== undefined) return known;
  const amount = parseQuantity(limit.quantity);
  if (amount === undefined) throw new Error(`${name} has the unreadable quantity ${limit.quantity}`);
  if (amounts.size >= AMOUNTS_REMEMBERED_MAX) amounts.clear();
  amounts.set(limit.quantity, amount);
  return amount;
}
