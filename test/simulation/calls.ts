import { type Actor, ActorState } from "../../gen/ateapi/actor_pb.js";
import { LOCAL_SNAPSHOTS } from "../../src/domain/snapshots/tables.js";
import { odds, oneOf, upTo, weighted } from "./chance.js";
import { classOf } from "./fit.js";
import type { History } from "./history.js";
import type { Client } from "./network.js";
import {
  ACTORS,
  ATESPACE,
  CLASSES,
  cpus,
  EMPTY_TEMPLATE,
  PLAIN_WORKER,
  TEMPLATES,
  WORKER_CPUS,
  WORKER_SLOTS,
  WORKERS,
} from "./settings.js";

interface CallContext extends Client {
  /** The ledger as it stands, for aiming calls where they can succeed. */
  readonly history: History;
  /** Now and then the caller hangs up. */
  readonly options: { signal: AbortSignal };
}

export interface Call {
  readonly name: string;
  readonly weight: number;
  /** A refusal is a fair answer. An actor in the result counts as acknowledged. */
  readonly make: (context: CallContext) => Promise<object & { actor?: Actor }>;
}

const { CRASHED, RUNNING, SUSPENDED } = ActorState;
export const scoped = (name: string) => ({ atespace: ATESPACE, name });
export const anyWorker = () => ({ name: oneOf(WORKERS) });
const anyTemplate = () => scoped(weighted(TEMPLATES).name);

/** Mostly one in a state that suits the call, and otherwise any. */
export function actorIn(history: History, ...states: (ActorState | undefined)[]) {
  const pooled = [...history.actors.values()].filter(({ status }) => status!.warmPool);
  const names = odds(0.3) ? [...ACTORS, ...pooled.map(({ metadata }) => metadata!.name)] : ACTORS;
  const suited = names.filter((name) => states.includes(history.actor(name)?.status!.state));
  return scoped(oneOf(suited.length > 0 && odds(0.75) ? suited : ACTORS));
}

export function templateSpec({ name, sandboxClass, cpus: count, tolerations }: (typeof TEMPLATES)[number]) {
  const containers = name === EMPTY_TEMPLATE ? [] : [{ name: "main", command: ["work"] }];
  return {
    metadata: scoped(name),
    containers,
    sandboxConfig: { sandboxClass },
    resources: cpus(count),
    tolerations,
  };
}

export function actorSpec(name: string) {
  return { metadata: scoped(name), actorTemplate: anyTemplate() };
}

/** What clients do. A new operation is one more entry here, with any rule of its own in history.ts or checks.ts. */
export const CALLS: readonly Call[] = [
  {
    name: "resume",
    weight: 30,
    make: ({ control, history, options }) =>
      control.resumeActor(
        { actor: actorIn(history, SUSPENDED), noWait: odds(0.3), allowColdStart: odds(0.3) },
        options,
      ),
  },
  {
    name: "suspend",
    weight: 14,
    make: ({ control, history, options }) =>
      control.suspendActor({ actor: actorIn(history, RUNNING), noWait: odds(0.3) }, options),
  },
  {
    name: "pause",
    weight: 10,
    make: ({ control, history, options }) =>
      control.pauseActor({ actor: actorIn(history, RUNNING), noWait: odds(0.3) }, options),
  },
  {
    name: "suspend a paused actor",
    weight: 5,
    make: ({ control, history, options }) =>
      control.suspendActor(
        { actor: oneOf(history.fleet.all(LOCAL_SNAPSHOTS))?.actor ?? actorIn(history) },
        options,
      ),
  },
  {
    name: "request a suspend",
    weight: 3,
    make({ workerService, history, options }) {
      const actor = actorIn(history, RUNNING);
      const { metadata, status } = history.actor(actor.name) ?? {};
      const worker = status?.workerAssignment?.worker ?? anyWorker();
      return workerService.requestActorSuspend({ worker, actor, actorUid: metadata?.uid }, options);
    },
  },
  {
    name: "revert",
    weight: 8,
    make: ({ control, history, options }) =>
      control.revertActor({ actor: actorIn(history, CRASHED) }, options),
  },
  {
    name: "delete actor",
    weight: 4,
    make({ control, history, options }) {
      const actor = odds(0.3) ? actorIn(history, RUNNING) : actorIn(history);
      history.capacity.deletionsAsked.add(actor.name);
      return control.deleteActor({ actor, anyState: odds(0.7) }, options);
    },
  },
  {
    name: "create actor",
    weight: 7,
    make: async ({ control, history }) => ({
      actor: await control.createActor({ actor: actorSpec(actorIn(history, undefined).name) }),
    }),
  },
  {
    name: "update actor",
    weight: 3,
    async make({ control, history }) {
      const { metadata } = await control.getActor({ actor: actorIn(history, SUSPENDED) });
      const workerSelector = odds(0.2) ? { matchLabels: { zone: "a" } } : undefined;
      return {
        actor: await control.updateActor({
          actor: { metadata, actorTemplate: anyTemplate(), workerSelector },
        }),
      };
    },
  },
  {
    name: "create template",
    weight: 1,
    make: ({ control }) => control.createActorTemplate({ actorTemplate: templateSpec(oneOf(TEMPLATES)) }),
  },
  {
    name: "delete template",
    weight: 1,
    make: ({ control }) => control.deleteActorTemplate({ actorTemplate: anyTemplate() }),
  },
  {
    name: "create worker",
    weight: 4,
    make: ({ control, history }) =>
      control.createWorker({
        worker: { metadata: { name: WORKERS.find((name) => !history.worker(name)) ?? PLAIN_WORKER } },
      }),
  },
  {
    name: "register worker",
    weight: 4,
    make({ workerService, history }) {
      const worker = anyWorker();
      const known = history.worker(worker.name);
      return workerService.registerWorker({
        worker,
        capacity: { actors: 1 + upTo(WORKER_SLOTS), resources: cpus(1 + upTo(WORKER_CPUS)) },
        defaultRuntime:
          classOf(known) && odds(0.5) ? known!.status!.defaultRuntime : { sandboxClass: oneOf(CLASSES) },
      });
    },
  },
  {
    name: "update worker",
    weight: 2,
    async make({ control }) {
      const worker = await control.getWorker({ worker: anyWorker() });
      const epoch = worker.epoch + BigInt(upTo(1));
      return control.updateWorker({ worker: { ...worker, epoch, labels: { zone: oneOf(["a", "b"]) } } });
    },
  },
  {
    name: "set a worker's state",
    weight: 3,
    make: ({ control }) =>
      (odds(0.1)
        ? control.drainWorker
        : odds(0.3)
          ? control.markWorkerUnavailable
          : control.markWorkerAvailable)({ worker: anyWorker() }),
  },
  { name: "delete worker", weight: 1, make: ({ control }) => control.deleteWorker({ worker: anyWorker() }) },
];
