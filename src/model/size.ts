import type { Limits, Resources } from "../../gen/ateapi/common_pb.js";
import type { WorkerResources } from "../../gen/ateapi/worker_pb.js";
import { formatQuantity, parseQuantity, type NamedResource, type ResourceName } from "./quantity.js";

/** Slots, and each resource in billionths: what a worker has, or what actors book. A named resource is absent if it is zero. */
export interface Size {
  readonly slots: number;
  readonly cpu: bigint;
  readonly memory: bigint;
  readonly [name: NamedResource]: bigint;
}

type Draft = { -readonly [Key in keyof Size]: Size[Key] };

export const NOTHING: Size = { slots: 0, cpu: 0n, memory: 0n };
export const CPU_AND_MEMORY = ["cpu", "memory"] as const;

/** A placement reads a dozen quantities, and a fleet has few different ones. */
const AMOUNTS_REMEMBERED_MAX = 4096;
const amounts = new Map<string, bigint>();

export function isNamedResource(name: string): name is NamedResource {
  return name.includes("/");
}

/** Cpu, memory, and in order the named resources that either size has. */
export function resourcesIn(a: Size, b = NOTHING): readonly ResourceName[] {
  const named = namedIn(a, b);
  return named.length === 0 ? CPU_AND_MEMORY : [...CPU_AND_MEMORY, ...named];
}

export function amountIn(size: Size, name: ResourceName): bigint {
  return size[name] ?? 0n;
}

/** Makes a size, resource by resource. */
export function sizeWith(
  slots: number,
  names: Iterable<ResourceName>,
  amountOf: (name: ResourceName) => bigint,
): Size {
  const size: Draft = { slots, cpu: 0n, memory: 0n };
  for (const name of names) put(size, name, amountOf(name));
  return size;
}

/** What one actor with these resources books. */
export function actorSize(resources: Resources | undefined, slots = 1): Size {
  const size: Draft = { slots, cpu: 0n, memory: 0n };
  for (const { name, quantity } of resources?.limits ?? []) put(size, name as ResourceName, parsed(quantity));
  return size;
}

export function workerSize(resources: WorkerResources | undefined): Size {
  return resources ? actorSize(resources.resources, resources.actors) : NOTHING;
}

export function plus(a: Size, b: Size): Size {
  return combine(a.slots + b.slots, a, b, (x, y) => x + y);
}

export function minus(a: Size, b: Size): Size {
  return combine(a.slots - b.slots, a, b, (x, y) => x - y);
}

export function larger(a: Size, b: Size): Size {
  return combine(Math.max(a.slots, b.slots), a, b, (x, y) => (x > y ? x : y));
}

export function smaller(a: Size, b: Size): Size {
  return combine(Math.min(a.slots, b.slots), a, b, (x, y) => (x < y ? x : y));
}

export function sameSize(a: Size, b: Size): boolean {
  return a.slots === b.slots && resourcesIn(a, b).every((name) => a[name] === b[name]);
}

export function fits(need: Size, free: Size): boolean {
  if (need.slots > free.slots || exceeds(need.cpu, free.cpu) || exceeds(need.memory, free.memory))
    return false;
  return !namedIn(need).some((name) => lacks(free, need, name));
}

export function lacks(free: Size, need: Size, name: ResourceName): boolean {
  return exceeds(amountIn(need, name), amountIn(free, name));
}

/** The form of `status.allocated`, which is absent when nothing is booked. */
export function toAllocated(size: Size): WorkerResources | undefined {
  if (size.slots === 0) return undefined;
  return { $typeName: "ateapi.WorkerResources", actors: size.slots, resources: toResources(size) };
}

export function describeSize(size: Size): string {
  const amounts = resourcesIn(size).map((name) => `${formatQuantity(name, amountIn(size, name))} ${name}`);
  return [`${size.slots} slots`, ...amounts].join(", ");
}

export function toResources(size: Size): Resources | undefined {
  const limits = resourcesIn(size)
    .filter((name) => amountIn(size, name) > 0n)
    .map((name): Limits => ({
      $typeName: "ateapi.Limits",
      name,
      quantity: formatQuantity(name, amountIn(size, name)),
    }));
  return limits.length > 0 ? { $typeName: "ateapi.Resources", limits } : undefined;
}

/** Needing none of a resource fits even a worker that is over its capacity in it. */
function exceeds(need: bigint, free: bigint): boolean {
  return need > 0n && need > free;
}

function namedIn(a: Size, b = NOTHING): NamedResource[] {
  // A placement comes here dozens of times, and mostly with no named resource.
  if (!hasNamed(a) && !hasNamed(b)) return [];
  return Object.keys({ ...a, ...b })
    .filter(isNamedResource)
    .sort();
}

function hasNamed(size: Size): boolean {
  for (const name in size) if (name !== "slots" && name !== "cpu" && name !== "memory") return true;
  return false;
}

function put(size: Draft, name: ResourceName, amount: bigint): void {
  if (amount !== 0n) size[name] = amount;
}

function combine(slots: number, a: Size, b: Size, operation: (x: bigint, y: bigint) => bigint): Size {
  const size: Draft = { slots, cpu: operation(a.cpu, b.cpu), memory: operation(a.memory, b.memory) };
  for (const name of namedIn(a, b)) put(size, name, operation(amountIn(a, name), amountIn(b, name)));
  return size;
}

function parsed(quantity: string): bigint {
  const known = amounts.get(quantity);
  if (known !== undefined) return known;
  const amount = parseQuantity(quantity);
  if (amount === undefined) throw new Error(`the quantity ${quantity} cannot be read`);
  if (amounts.size >= AMOUNTS_REMEMBERED_MAX) amounts.clear();
  amounts.set(quantity, amount);
  return amount;
}
