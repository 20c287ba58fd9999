import type { Actor, BerthClient, WarmPool, Worker } from "../../src/index.js";
import { POD } from "./access.js";
import { GPUS, type Intent } from "./history.js";
import type { Random } from "./random.js";

/** Few, so that the fleet is often full and resumes compete for the last slot. */
export const SLOTS = 3;
/** Too few for every slot to hold an actor that has been resized. */
export const CPUS = 4;
/** The workers that have agents, and their classes. */
export const AGENTS = { g0: "gvisor", g1: "gvisor", m0: "microvm", m1: "microvm" };
/** It has an agent too, but is created only after the residents have started, since it gets evacuated. */
export const SPARE = { name: "spare", sandboxClass: "gvisor" };
/** Workers without agents, which come and go, and whose class is that of whichever report wins. */
const SCRATCH_WORKERS = ["s0", "s1"];
const RIVAL_CLASSES = ["red", "blue"];
const CLASSES = ["gvisor", "microvm", ...RIVAL_CLASSES];
/** The class of the workers and actors that a fault creates. No move touches them. */
export const CROWD_CLASS = "crowd";
/** Named `CLASS-N`, and few, so that calls meet on one actor. */
export const ACTORS = CLASSES.flatMap((name) =>
  Array.from({ length: RIVAL_CLASSES.includes(name) ? 3 : 8 }, (_, index) => `${name}-${index}`),
);

/** What a move is given. */
export interface Turn {
  readonly random: Random;
  /** Sends one call to any replica and records it. Gives undefined if it failed. */
  call<T extends Worker | Actor | WarmPool>(
    intent: Intent,
    send: (client: BerthClient) => Promise<T | undefined>,
  ): Promise<T | undefined>;
}

type Play = (turn: Turn) => Promise<unknown>;
export type Move = { weight: number; play: Play };
type Ref = ReturnType<typeof ref>;

/** What clients do. A new kind of call is a new row, and whatever it promises is a new rule in judge.ts. */
export const MOVES: Record<string, Move> = {
  create: { weight: 6, play: (turn) => createActor(turn, turn.random.pick(ACTORS)) },
  get: { weight: 3, play: onActor("GetActor", ({ control }, actor) => control.getActor({ actor })) },
  resume: {
    weight: 14,
    play: onActor("ResumeActor", ({ control }, actor, noWait) =>
      control.resumeActor({ actor, noWait }).then(actorIn),
    ),
  },
  suspend: {
    weight: 4,
    play: onActor(
      "SuspendActor",
      ({ control }, actor, noWait) => control.suspendActor({ actor, noWait }).then(actorIn),
      "stops",
    ),
  },
  pause: {
    weight: 3,
    play: onActor(
      "PauseActor",
      ({ control }, actor, noWait) => control.pauseActor({ actor, noWait }).then(actorIn),
      "stops",
    ),
  },
  revert: {
    weight: 3,
    play: onActor(
      "RevertActor",
      ({ control }, actor) => control.revertActor({ actor }).then(actorIn),
      "stops",
    ),
  },
  delete: {
    weight: 2,
    play: onActor(
      "DeleteActor",
      ({ control }, actor, anyState) => control.deleteActor({ actor, anyState }),
      "deletes",
    ),
  },
  "suspend from the worker": { weight: 3, play: requestSuspend },
  "relabel a worker": { weight: 2, play: relabel },
  "race two classes": { weight: 3, play: raceClasses },
  "report a wrong class": {
    weight: 1,
    play: (turn) => register(turn, turn.random.pick(Object.keys(AGENTS)), turn.random.pick(RIVAL_CLASSES)),
  },
  "drain a worker": {
    weight: 1,
    play: onScratchWorker("DrainWorker", ({ control }, worker) =>
      control.drainWorker({ worker }).then(workerIn),
    ),
  },
  "delete a worker": {
    weight: 2,
    play: onScratchWorker(
      "DeleteWorker",
      ({ control }, worker) => control.deleteWorker({ worker }),
      "deletes",
    ),
  },
};

/** Besides what the moves need, starts one resident for each agent: no move names it, so it must never stop. */
export async function populate(turn: Turn, { control, quotas }: BerthClient) {
  await quotas.setQuota({
    quota: { metadata: { name: "default" }, resources: { limits: gpus(GPUS.quota) } },
  });
  for (const sandboxClass of [...CLASSES, CROWD_CLASS]) {
    const containers = [{ name: "main", image: "idle:1" }];
    const resources = { limits: gpus(Number(sandboxClass === GPUS.sandboxClass)) };
    await control.createActorTemplate({
      actorTemplate: { metadata: ref(sandboxClass), sandboxConfig: { sandboxClass }, containers, resources },
    });
  }
  await Promise.all(ACTORS.map((name) => createActor(turn, name)));
  for (const [worker, sandboxClass] of Object.entries(AGENTS)) {
    const name = `${sandboxClass}-resident-${worker}`;
    await createActor(turn, name);
    await control.resumeActor({ actor: ref(name) });
  }
}

function onActor(
  verb: string,
  send: (client: BerthClient, actor: Ref, coin: boolean) => Promise<Actor | undefined>,
  effect?: Intent["effect"],
): Play {
  return ({ random, call }) => {
    const subject = random.pick(ACTORS);
    return call({ verb, subject, effect }, (client) => send(client, ref(subject), random.next() < 0.5));
  };
}

function onScratchWorker(
  verb: string,
  send: (client: BerthClient, worker: { name: string }) => Promise<Worker | undefined>,
  effect?: Intent["effect"],
): Play {
  return ({ random, call }) => {
    const subject = random.pick(SCRATCH_WORKERS);
    return call({ verb, subject, effect }, (client) => send(client, { name: subject }));
  };
}

function createActor({ call }: Turn, subject: string) {
  const actor = actorSpec(subject);
  return call({ verb: "CreateActor", subject }, ({ control }) => control.createActor({ actor }));
}

async function requestSuspend({ random, call }: Turn) {
  const subject = random.pick(ACTORS);
  const actor = ref(subject);
  const found = await call({ verb: "GetActor", subject }, ({ control }) => control.getActor({ actor }));
  const worker = found?.status?.workerAssignment?.worker;
  if (!worker) return;
  await call({ verb: "RequestActorSuspend", subject, effect: "stops" }, ({ workerService }) =>
    workerService.requestActorSuspend({ worker, actor, actorUid: found.metadata?.uid }).then(actorIn),
  );
}

async function relabel({ random, call }: Turn) {
  const subject = random.pick(Object.keys(AGENTS));
  const worker = await call({ verb: "GetWorker", subject }, ({ control }) =>
    control.getWorker({ worker: { name: subject } }),
  );
  if (!worker) return;
  worker.labels = { mark: String(random.below(1e9)) };
  await call({ verb: "UpdateWorker", subject }, ({ control }) => control.updateWorker({ worker }));
}

async function raceClasses(turn: Turn) {
  const subject = turn.random.pick(SCRATCH_WORKERS);
  await turn.call({ verb: "CreateWorker", subject }, ({ control }) =>
    control.createWorker({ worker: workerSpec(subject) }),
  );
  await Promise.all(RIVAL_CLASSES.map((sandboxClass) => register(turn, subject, sandboxClass)));
}

function register({ call }: Turn, subject: string, sandboxClass: string) {
  const report = { worker: { name: subject }, capacity: { actors: 1 }, defaultRuntime: { sandboxClass } };
  return call({ verb: "RegisterWorker", subject, sandboxClass }, ({ workerService }) =>
    workerService.registerWorker(report).then(workerIn),
  );
}

export function gpus(count: number | undefined) {
  return count ? [{ name: GPUS.name, quantity: String(count) }] : [];
}

export function actorSpec(name: string) {
  return { metadata: ref(name), actorTemplate: ref(name.split("-")[0]!) };
}

export function workerSpec(name: string) {
  return { metadata: { name }, ...POD };
}

export function ref(name: string) {
  return { atespace: "default", name };
}

export function actorIn({ actor }: { actor?: Actor }) {
  return actor;
}

export function workerIn({ worker }: { worker?: Worker }) {
  return worker;
}
