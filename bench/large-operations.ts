import { ActorState } from "../gen/ateapi/actor_pb.js";
import { Control, WorkerService } from "../gen/ateapi/service_pb.js";
import { EvacuationState } from "../gen/ateapi/worker_pb.js";
import { CapacityService } from "../gen/berth/v1/capacity_pb.js";
import { FleetService } from "../gen/berth/v1/fleet_pb.js";
import { WarmPoolService } from "../gen/berth/v1/warm_pool_pb.js";
import { createBerthClient } from "../src/client/client.js";
import { QUEUE_SECONDS_MAX } from "../src/model/duration.js";
import { startAgents } from "./agents.js";
import { Connection } from "./connection.js";
import { countWaiting } from "./ledger.js";
import { repeat } from "./load.js";
import { actorName, ATESPACE } from "./names.js";
import {
  ACTOR_SIZE,
  createTemplate,
  createWorker,
  registration,
  seedActors,
  TEMPLATE,
  workerName,
} from "./seed.js";
import type { Server } from "./servers.js";
import { untilClear } from "./until.js";

export interface LargeOperation {
  readonly name: string;
  readonly size: number;
  /** Seeds a new server, and returns the operation, which rejects unless it has the right result. */
  readonly prepare: (server: Server, size: number) => Promise<() => Promise<void>>;
}

const POLL_MS = 100;
const SOURCE = { name: workerName(0) };
const POOL = { atespace: ATESPACE, name: "pool" };

export const LARGE_OPERATIONS: readonly LargeOperation[] = [
  {
    name: "delete a worker, by its actors",
    size: 1000,
    async prepare({ connection }, size) {
      await fillWorker(connection, size);
      return async () => {
        await connection.call(Control.method.deleteWorker, { worker: SOURCE });
        await requireState(connection, size - 1, ActorState.CRASHED);
      };
    },
  },
  {
    name: "the same, with a watcher for each tenth",
    size: 1000,
    async prepare({ connection, address }, size) {
      await fillWorker(connection, size);
      const client = createBerthClient({ server: address });
      const crashes: Promise<void>[] = [];
      await repeat(size / 10, (index) => {
        return new Promise<void>((seen) => {
          crashes.push(
            untilCrashed(client.watch.watchActors({ atespace: ATESPACE, name: actorName(10 * index) }), seen),
          );
        });
      });
      return async () => {
        await Promise.all([connection.call(Control.method.deleteWorker, { worker: SOURCE }), ...crashes]);
        client.close();
      };
    },
  },
  { name: "serve a queue of one shape", size: 900, prepare: (server, size) => queueUp(server, size, 1) },
  { name: "serve a queue of all shapes", size: 100, prepare: (server, size) => queueUp(server, size, size) },
  {
    name: "evacuate a worker",
    size: 400,
    async prepare({ connection }, size) {
      await fillWorker(connection, size);
      await addRoom(connection, 1, size);
      return async () => {
        await connection.call(CapacityService.method.evacuateWorker, { worker: SOURCE });
        await untilClear(POLL_MS, async () => {
          const { state, moved } =
            (await connection.call(Control.method.getWorker, { worker: SOURCE })).status?.evacuation ?? {};
          return state === EvacuationState.COMPLETE && moved === size
            ? undefined
            : `only ${moved ?? 0} actors moved`;
        });
      };
    },
  },
  {
    name: "rehearse an evacuation",
    size: 500,
    async prepare({ connection }, size) {
      await fillWorker(connection, size);
      await addRoom(connection, 1, size);
      return async () => {
        const { plan } = await connection.call(CapacityService.method.evacuateWorker, {
          worker: SOURCE,
          dryRun: true,
        });
        if (plan.length !== size) throw new Error(`the plan has ${plan.length} moves, not ${size}`);
      };
    },
  },
  {
    name: "fill a warm pool, and delete it",
    size: 1000,
    async prepare({ connection }, size) {
      await createTemplate(connection, TEMPLATE, ACTOR_SIZE.cpu);
      await addRoom(connection, 0, size);
      const { method } = WarmPoolService;
      return async () => {
        await connection.call(method.createWarmPool, {
          warmPool: { metadata: POOL, actorTemplate: TEMPLATE, size },
        });
        await untilClear(POLL_MS, async () => {
          const { warmPool } = await connection.call(method.getWarmPool, { warmPool: POOL });
          return warmPool?.status?.ready === size ? undefined : "the pool did not fill";
        });
        await connection.call(method.deleteWarmPool, { warmPool: POOL });
        const { actors } = await connection.call(FleetService.method.checkLedger, {});
        if (actors > 0) throw new Error(`${actors} members outlived their pool`);
      };
    },
  },
  {
    name: "lose every agent at once",
    size: 200,
    async prepare({ connection, address }, size) {
      await seedActors(connection, size);
      const agents = await startAgents(connection, size, () => address);
      await repeat(size, (index) => resume(connection, index));
      return async () => {
        for (const agent of agents) agent.stop();
        // Wait out the grace period with a cheap call. Polling CheckLedger all that time would add to the measured cpu.
        await untilClear(10 * POLL_MS, async () => {
          const { actorAssignments } = await connection.call(Control.method.listWorkerActorAssignments, {
            worker: SOURCE,
          });
          return actorAssignments.length > 0 ? "a lost worker keeps its actors" : undefined;
        });
        await untilClear(10 * POLL_MS, async () => {
          const { assignments } = await connection.call(FleetService.method.checkLedger, {});
          return assignments > 0 ? `${assignments} actors outlived their workers` : undefined;
        });
      };
    },
  },
];

/** Creates a worker with room for `slots` actors of up to two cpus. */
async function addRoom(connection: Connection, index: number, slots: number): Promise<void> {
  await createWorker(connection, index);
  await connection.call(WorkerService.method.registerWorker, registration(index, { slots, cpus: 2 * slots }));
}

function resume(connection: Connection, index: number, queueSeconds = 0): Promise<unknown> {
  const actor = { atespace: ATESPACE, name: actorName(index) };
  return connection.call(Control.method.resumeActor, { actor, queueSeconds });
}

async function fillWorker(connection: Connection, actors: number): Promise<void> {
  await seedActors(connection, actors);
  await addRoom(connection, 0, actors);
  await repeat(actors, (index) => resume(connection, index));
}

async function queueUp(
  { connection, address }: Server,
  size: number,
  shapes: number,
): Promise<() => Promise<void>> {
  const template = (index: number): typeof TEMPLATE => ({
    atespace: ATESPACE,
    name: `shape-${index % shapes}`,
  });
  await repeat(shapes, (index) => createTemplate(connection, template(index), `${1 + index}m`));
  await repeat(size, (index) =>
    connection.call(Control.method.createActor, {
      actor: { metadata: { atespace: ATESPACE, name: actorName(index) }, actorTemplate: template(index) },
    }),
  );
  const held = new Connection(address, { silenceMsMax: QUEUE_SECONDS_MAX * 1000 });
  const placed = Promise.all(
    Array.from({ length: size }, (_, index) => resume(held, index, QUEUE_SECONDS_MAX)),
  );
  await untilClear(10 * POLL_MS, async () => {
    const waiting = await countWaiting(connection, ATESPACE);
    return waiting === size ? undefined : `only ${waiting} of ${size} actors are waiting`;
  });
  return async () => {
    await Promise.all([addRoom(connection, 0, size), placed]);
    held.close();
  };
}

/** Calls `seen` once the watch is open. */
async function untilCrashed(
  watch: AsyncIterable<{ actor?: { status?: { state: ActorState } } }>,
  seen: () => void,
): Promise<void> {
  for await (const { actor } of watch) {
    if (actor?.status?.state === ActorState.CRASHED) return;
    seen();
  }
  throw new Error("a watch ended before its actor crashed");
}

async function requireState(connection: Connection, index: number, state: ActorState): Promise<void> {
  const actor = await connection.call(Control.method.getActor, {
    actor: { atespace: ATESPACE, name: actorName(index) },
  });
  if (actor.status?.state !== state) throw new Error(`${actorName(index)} is not ${ActorState[state]}`);
}
