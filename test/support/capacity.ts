import { expect } from "vitest";
import { type Actor, EvacuationState, MoveState, type WarmPool } from "../../src/index.js";
import { conditionsOf, type Driver, ref, resources } from "./driver.js";

type Size = Parameters<typeof resources>[0];

/** Ticks every 0.4 s rather than every second, for what only a tick brings about. */
export const BRISK = { workerGraceMs: 4000 };

/** Resumes with the queue, and returns once the actor waits. `placed` is the call's answer. */
export async function enqueue(berth: Driver, path: string, queueSeconds = 600) {
  const abort = new AbortController();
  const placed = berth.control
    .resumeActor({ actor: ref(path), queueSeconds }, { signal: abort.signal })
    .then(({ actor }) => actor!);
  placed.catch(() => {});
  await readyIs(berth, path, "FALSE Waiting");
  return { placed, hangUp: () => abort.abort() };
}

export function readyIs(berth: Driver, path: string, condition: string) {
  return expect.poll(async () => conditionsOf(await berth.getActor(path)).Ready).toBe(condition);
}

export function messageOf({ status }: Actor | WarmPool, type: string) {
  return status!.conditions.find((each) => each.type === type)?.message;
}

export function createPool(berth: Driver, size: number, { path = "p", template = "web" } = {}) {
  const warmPool = { metadata: ref(path), actorTemplate: ref(template), size };
  return berth.client.warmPools.createWarmPool({ warmPool });
}

export async function getPool(berth: Driver) {
  return (await berth.client.warmPools.getWarmPool({ warmPool: ref("p") })).warmPool!;
}

/** Waits until the pool `p` has such a status, and returns it. `Filled` is as `conditionsOf` gives it. */
export async function poolWith(berth: Driver, expected: object) {
  let pool!: WarmPool;
  const read = async () => ({ ...(pool = await getPool(berth)).status, ...conditionsOf(pool) });
  await expect.poll(read).toMatchObject(expected);
  return pool;
}

/** The unclaimed members of every pool. */
export async function members(berth: Driver) {
  const { actors } = await berth.control.listActors({ pageSize: 500 });
  return actors.filter(({ status }) => status!.warmPool && !status!.claimId);
}

export async function claim(berth: Driver, id: string) {
  const { actor, cold } = await berth.client.warmPools.claimActor({ warmPool: ref("p"), id });
  return { actor: actor!, cold, name: actor!.metadata!.name, uid: actor!.metadata!.uid };
}

export async function resize(berth: Driver, path: string, size: Size) {
  return (await berth.client.capacity.resizeActor({ actor: ref(path), resources: resources(size) })).actor!;
}

/** Resources as `{ cpu: "2" }`. */
export function sizeOf(given?: { limits: { name: string; quantity: string }[] }) {
  return given && Object.fromEntries(given.limits.map(({ name, quantity }) => [name, quantity]));
}

export async function booked(berth: Driver, worker = "w1") {
  return sizeOf((await berth.getWorker(worker)).status!.allocated?.resources);
}

export function evacuate(berth: Driver, name: string, options = {}) {
  return berth.client.capacity.evacuateWorker({ worker: { name }, ...options });
}

/** A move as `a1 RESUMING w2`. */
export function describeMove({ actor, state, worker }) {
  return `${actor.name} ${MoveState[state]} ${worker}`.trim();
}

/** Waits until a worker's evacuation is so, and returns the message of each move by its actor. */
export async function evacuationWith(berth: Driver, name: string, expected: object) {
  let messages: Record<string, string> = {};
  const read = async () => {
    const { state, moves, ...rest } = (await berth.getWorker(name)).status!.evacuation!;
    messages = Object.fromEntries(moves.map(({ actor, message }) => [actor!.name, message]));
    return { ...rest, state: EvacuationState[state], moves: moves.map(describeMove) };
  };
  await expect.poll(read).toMatchObject(expected);
  return messages;
}
