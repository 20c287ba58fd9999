// What only an operator can mend once the faults have stopped. Room is made only for what fits nowhere, so
// that a server which overlooks room is not helped out.
import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { type Worker, WorkerState } from "../../gen/ateapi/worker_pb.js";
import type { WarmPool } from "../../gen/berth/v1/warm_pool_pb.js";
import { WAITERS } from "../../src/domain/queue/tables.js";
import { QUOTAS } from "../../src/domain/quotas/tables.js";
import { POOLS } from "../../src/domain/warm-pools/tables.js";
import { TIMERS } from "../../src/domain/workers/tables.js";
import { type Call, scoped } from "./calls.js";
import { classOf, cpusOf, roomFor, templateAt } from "./fit.js";
import type { History } from "./history.js";
import { Machine } from "./machine.js";
import { AGENT_WORKERS, ATESPACE, cpus, WORKER_CPUS, WORKER_SLOTS } from "./settings.js";
import type { World } from "./world.js";

type Remedy = Omit<Call, "weight">;

/** For a worker that was deleted, or registered so that its agent is refused. */
export function* restoreWorkers(world: World): Generator<Remedy> {
  for (const plan of AGENT_WORKERS) {
    const { name, sandboxClass } = plan;
    const worker = world.history.worker(name);
    if (!worker) {
      yield {
        name: "restore worker",
        make: ({ control }) => control.createWorker({ worker: { metadata: { name } } }),
      };
    } else if (
      (classOf(worker) ?? sandboxClass) !== sandboxClass ||
      (!worker.status!.agent && worker.status!.allocated)
    ) {
      yield { name: "clear worker", make: ({ control }) => control.deleteWorker({ worker: { name } }) };
    } else if (!world.liveMachines.some((machine) => machine.plan === plan)) {
      world.machines.push(new Machine(world, plan));
    }
  }
}

/** For pools, and for evacuees, which wait for an hour. Other waiters must leave of themselves. */
export function* makeRoom({ history }: World): Generator<Remedy> {
  const { fleet } = history;
  if (fleet.count(QUOTAS) > 0)
    yield {
      name: "delete the quota",
      make: ({ quotas }) => quotas.deleteQuota({ quota: { name: ATESPACE } }),
    };
  const pool = fleet.all(POOLS).find((each) => isHeldUp(history, each));
  const evacuee = fleet.all(WAITERS).find(({ tickets }) => tickets.some(({ replica }) => !replica));
  // Workers that are about to come back, or to be done with an evacuation, may be all that it takes.
  if ((!pool && !evacuee) || fleet.count(TIMERS) > 0) return;
  const reopenings = history.workers.flatMap((worker) => reopen(worker) ?? []);
  if (reopenings.length > 0) return yield* reopenings;
  if (evacuee)
    yield {
      name: "give up an evacuee",
      make: ({ control }) => control.suspendActor({ actor: evacuee.actor }),
    };
  if (!pool) return;
  const { sandboxClass } = templateAt(fleet, pool.actorTemplate).sandboxConfig!;
  const inTheWay = [...history.actors.values()].find(
    ({ status }) =>
      classOf(history.worker(status!.workerAssignment?.worker!.name ?? "")) === sandboxClass &&
      (!status!.warmPool || status!.claimId || status!.desiredResources),
  );
  if (!inTheWay) {
    // With another template, the pool may be larger than that class.
    const [warmPool, size] = [scoped(pool.metadata!.name), Math.max(0, pool.size - 1)];
    yield { name: "shrink the pool", make: ({ warmPools }) => warmPools.scaleWarmPool({ warmPool, size }) };
    return;
  }
  const actor = scoped(inTheWay.metadata!.name);
  history.capacity.deletionsAsked.add(actor.name);
  yield { name: "make room", make: ({ control }) => control.deleteActor({ actor, anyState: true }) };
}

function isHeldUp(history: History, { metadata, size, actorTemplate }: WarmPool) {
  const members = history.capacity.membersOf(metadata!.name);
  const stranded = members.some(
    ({ status }) =>
      status!.state === ActorState.RUNNING &&
      history.worker(status!.workerAssignment!.worker!.name)!.status!.state === WorkerState.UNAVAILABLE,
  );
  return stranded || (members.length < size && roomFor(history, actorTemplate).length === 0);
}

function reopen({ metadata, taints, status }: Worker): Remedy | undefined {
  const worker = { name: metadata!.name };
  const { state, cordoned, capacity, agent, defaultRuntime } = status!;
  const remedy = (make: Call["make"]) => ({ name: `reopen ${worker.name}`, make });
  if (state === WorkerState.DRAINING) return remedy(({ control }) => control.deleteWorker({ worker }));
  if (state === WorkerState.UNAVAILABLE)
    return remedy(({ control }) => control.markWorkerAvailable({ worker }));
  if (cordoned) return remedy((client) => client.capacity.uncordonWorker({ worker }));
  if (taints.length > 0)
    return remedy((client) => client.capacity.taintWorker({ worker, remove: taints.map(({ key }) => key) }));
  if (!agent || !capacity || (capacity.actors >= WORKER_SLOTS && cpusOf(capacity.resources) >= WORKER_CPUS))
    return undefined;
  const whole = { actors: WORKER_SLOTS, resources: cpus(WORKER_CPUS) };
  return remedy(({ workerService }) =>
    workerService.registerWorker({ worker, capacity: whole, defaultRuntime }),
  );
}
