import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ResourcesSchema } from "../gen/ateapi/common_pb.js";
import { Control, WorkerService } from "../gen/ateapi/service_pb.js";
import type { Connection } from "./connection.js";
import { repeat } from "./load.js";
import { actorName, ATESPACE } from "./names.js";

const ACTOR_CLASS = "gvisor";
const WORKER_PREFIX = "worker-";
const WORKERS_PER_NODE = 8;
const POOLS = 4;
export const WORKER_CPUS = 16;
export const TEMPLATE = { atespace: ATESPACE, name: "agent" };

/** One worker in ten is of a class that no actor wants, so that a misplacement has somewhere to happen. */
export function classOf(index: number): string {
  return index % 10 === 9 ? "microvm" : ACTOR_CLASS;
}

/** Judged from the name that the seed gave, and not from what the server says of the worker. */
export function mayHostActors(worker: string): boolean {
  return (
    worker.startsWith(WORKER_PREFIX) && classOf(Number(worker.slice(WORKER_PREFIX.length))) === ACTOR_CLASS
  );
}

function resources(cpu: string, memory: string): MessageInitShape<typeof ResourcesSchema> {
  return {
    limits: [
      { name: "cpu", quantity: cpu },
      { name: "memory", quantity: memory },
    ],
  };
}

/** Creates and registers placement-only workers, each with room for 32 of the seeded actors. */
export function seedWorkers(connection: Connection, count: number): Promise<void> {
  return repeat(count, async (index) => {
    await createWorker(connection, index);
    await registerWorker(connection, index);
  });
}

export function workerName(index: number): string {
  return `${WORKER_PREFIX}${index}`;
}

export async function createWorker(connection: Connection, index: number): Promise<void> {
  await connection.call(Control.method.createWorker, {
    worker: {
      metadata: { name: workerName(index) },
      workerPool: `pool-${index % POOLS}`,
      nodeName: `node-${Math.floor(index / WORKERS_PER_NODE)}`,
      ips: [`10.${(index >> 16) & 255}.${(index >> 8) & 255}.${index & 255}`],
      labels: { zone: `zone-${index % 3}` },
    },
  });
}

export async function registerWorker(connection: Connection, index: number): Promise<void> {
  await connection.call(WorkerService.method.registerWorker, {
    worker: { name: workerName(index) },
    capacity: { actors: 32, resources: resources(String(WORKER_CPUS), "64Gi") },
    defaultRuntime: { sandboxClass: classOf(index) },
  });
}

export async function createTemplate(
  connection: Connection,
  template: typeof TEMPLATE,
  cpu: string,
): Promise<void> {
  await connection.call(Control.method.createActorTemplate, {
    actorTemplate: {
      metadata: template,
      containers: [{ name: "main", command: ["agent"] }],
      sandboxConfig: { sandboxClass: ACTOR_CLASS },
      resources: resources(cpu, "1Gi"),
    },
  });
}

/** Creates one template that books cpu and memory, and suspended actors of it. */
export async function seedActors(connection: Connection, count: number): Promise<void> {
  await createTemplate(connection, TEMPLATE, "500m");
  await repeat(count, async (index) => {
    await connection.call(Control.method.createActor, {
      actor: { metadata: { atespace: ATESPACE, name: actorName(index) }, actorTemplate: TEMPLATE },
    });
  });
}
