import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { POOLS } from "../../src/domain/warm-pools/tables.js";
import { actorIn, anyWorker, type Call, scoped } from "./calls.js";
import { odds, oneOf, pass, upTo } from "./chance.js";
import { roomFor } from "./fit.js";
import type { History } from "./history.js";
import { ATESPACE, CLAIM_IDS, cpus, POOL_SPECS, TAINTS, WORKER_CPUS } from "./settings.js";

const { RUNNING, SUSPENDED } = ActorState;
const PATIENCE_SECONDS_MAX = 15;
/** Longer than a run, so that only the hang-up can end such a wait. */
const ENDLESS_SECONDS = 3600;

/** Mostly one that exists. */
function anyPool(history: History) {
  const existing = oneOf(history.fleet.all(POOLS))?.metadata!.name;
  return scoped(existing && odds(0.8) ? existing : oneOf(POOL_SPECS).name);
}

/** The workers of actors that have room elsewhere. Draining is final, so evacuations are mostly kept for these. */
function movableFrom(history: History) {
  return [...history.actors.values()].flatMap(({ status, actorTemplate }) => {
    const host = status!.workerAssignment?.worker!.name;
    if (!host || (status!.warmPool && !status!.claimId)) return [];
    const room = roomFor(history, actorTemplate);
    return room.some(({ metadata }) => metadata!.name !== host) ? host : [];
  });
}

export function poolSpec({ name, template, sizeMax }: (typeof POOL_SPECS)[number]) {
  return { metadata: scoped(name), actorTemplate: scoped(template), size: 1 + upTo(sizeMax - 1) };
}

/** What operators do with a live fleet. The rules for these are in capacity-rules.ts. */
export const CAPACITY_CALLS: readonly Call[] = [
  {
    name: "queue",
    weight: 10,
    make: ({ control, history, options }) =>
      control.resumeActor(
        {
          actor: actorIn(history, SUSPENDED),
          queueSeconds: 1 + upTo(PATIENCE_SECONDS_MAX),
          noWait: odds(0.3),
          allowColdStart: odds(0.3),
        },
        options,
      ),
  },
  {
    name: "queue and hang up",
    weight: 6,
    make({ control, history }) {
      const hangUp = new AbortController();
      void pass(upTo(odds(0.3) ? 50 : PATIENCE_SECONDS_MAX * 1000)).then(() => hangUp.abort());
      const request = { actor: actorIn(history, SUSPENDED), queueSeconds: ENDLESS_SECONDS };
      return control.resumeActor(request, { signal: hangUp.signal });
    },
  },
  {
    name: "create pool",
    weight: 4,
    make: ({ warmPools }) => warmPools.createWarmPool({ warmPool: poolSpec(oneOf(POOL_SPECS)) }),
  },
  {
    name: "scale pool",
    weight: 4,
    make({ warmPools }) {
      const { metadata, size } = poolSpec(oneOf(POOL_SPECS));
      return warmPools.scaleWarmPool({ warmPool: metadata, size: odds(0.2) ? 0 : size });
    },
  },
  {
    name: "set pool template",
    weight: 1,
    make: ({ warmPools, history }) =>
      warmPools.setWarmPoolTemplate({
        warmPool: anyPool(history),
        actorTemplate: scoped(oneOf(POOL_SPECS).template),
      }),
  },
  {
    name: "delete pool",
    weight: 1,
    make: ({ warmPools, history }) => warmPools.deleteWarmPool({ warmPool: anyPool(history) }),
  },
  {
    name: "claim",
    weight: 10,
    async make({ warmPools, history, options }) {
      const [warmPool, id] = [anyPool(history), oneOf(CLAIM_IDS)];
      const answer = await warmPools.claimActor({ warmPool, id }, options);
      history.capacity.claimAnswered(warmPool.name, id, answer.actor!, answer.cold);
      return answer;
    },
  },
  {
    name: "delete a claimed actor",
    weight: 5,
    make({ control, history }) {
      const claimed = [...history.actors.values()].filter(({ status }) => status!.claimId);
      const actor = scoped(oneOf(claimed)?.metadata!.name ?? "nobody");
      history.capacity.deletionsAsked.add(actor.name);
      return control.deleteActor({ actor, anyState: true });
    },
  },
  {
    name: "resize actor",
    weight: 16,
    make: ({ capacity, history, options }) =>
      capacity.resizeActor(
        { actor: actorIn(history, RUNNING), resources: cpus(1 + upTo(WORKER_CPUS - 1)) },
        options,
      ),
  },
  {
    name: "set or delete the quota",
    weight: 4,
    make: ({ quotas }) =>
      odds(0.4)
        ? quotas.deleteQuota({ quota: { name: ATESPACE } })
        : quotas.setQuota({
            quota: {
              metadata: { name: ATESPACE },
              running: 1 + upTo(5),
              resources: odds(0.5) ? cpus(2 + upTo(8)) : undefined,
            },
          }),
  },
  {
    name: "taint",
    weight: 4,
    make: ({ capacity }) =>
      capacity.taintWorker({
        worker: anyWorker(),
        ...(odds(0.35) ? { add: [oneOf(TAINTS)] } : { remove: [oneOf(TAINTS).key] }),
      }),
  },
  {
    name: "cordon or uncordon",
    weight: 4,
    make: ({ capacity }) =>
      (odds(0.3) ? capacity.cordonWorker : capacity.uncordonWorker)({ worker: anyWorker() }),
  },
  {
    name: "evacuate",
    weight: 8,
    make: ({ capacity, history }) =>
      capacity.evacuateWorker({
        worker: { name: oneOf(movableFrom(history)) ?? (odds(0.2) ? anyWorker().name : "nowhere") },
        timeoutSeconds: 1 + upTo(PATIENCE_SECONDS_MAX),
        dryRun: odds(0.2),
        allowColdStart: odds(0.5),
      }),
  },
];
