import { create, type MessageInitShape } from "@bufbuild/protobuf";
import type { ResourcesSchema } from "../gen/ateapi/common_pb.js";
import { Control, WorkerService } from "../gen/ateapi/service_pb.js";
import {
  type RegisterWorkerRequest,
  RegisterWorkerRequestSchema,
  type Worker,
} from "../gen/ateapi/worker_pb.js";
import type { Connection } from "./connection.js";
import { repeat } from "./load.js";
import { actorName, ATESPACE } from "./names.js";

export const ACTOR_CLASS = "gvisor";
const WORKER_PREFIX = "worker-";
const WORKERS_PER_NODE = 8;
const POOLS = 4;
export const WORKER_SLOTS = 32;
export const WORKER_CPUS = 16;
export const GIBIBYTES_PER_CPU = 4;
export const ACTOR_SIZE = { cpu: "500m", memory: "1Gi" };
export const TEMPLATE = { atespace: ATESPACE, name: "agent" };

/** How a worker differs from the usual one, which has room for 32 of the seeded actors. */
export interface WorkerTraits {
  readonly slots?: number;
  readonly cpus?: number;
  readonly labels?: Readonly<Record<string, string>>;
}

/** One worker in ten is of a class that no actor wants, so that a misplacement has somewhere to happen. */
export function classOf(index: number): string {
  return index % 10 === 9 ? "microvm" : ACTOR_CLASS;
}

/** Judged from what the seed gave, and not from what the server says of the worker. */
export function isUsable(index: number): boolean {
  return index >= 0 && classOf(index) === ACTOR_CLASS;
}

export function workerName(index: number): string {
  return `${WORKER_PREFIX}${index}`;
}

/** NaN for a name that the seed did not give. */
export function indexOfWorker(name: string): number {
  return name.startsWith(WORKER_PREFIX) ? Number(name.slice(WORKER_PREFIX.length)) : NaN;
}

export function nodeName(worker: number): string {
  return `node-${Math.floor(worker / WORKERS_PER_NODE)}`;
}

function resources(cpu: string, memory: string): MessageInitShape<typeof ResourcesSchema> {
  return {
    limits: [
      { name: "cpu", quantity: cpu },
      { name: "memory", quantity: memory },
    ],
  };
}

export function workerSpec(
  index: number,
  { labels }: WorkerTraits = {},
): Pick<Worker, "workerPool" | "nodeName" | "ips" | "labels"> {
  return {
    workerPool: `pool-${index % POOLS}`,
    nodeName: nodeName(index),
    ips: [`10.${(index >> 16) & 255}.${(index >> 8) & 255}.${index & 255}`],
    labels: { zone: `zone-${index % 3}`, ...labels },
  };
}

export function registration(
  index: number,
  { slots = WORKER_SLOTS, cpus = WORKER_CPUS }: WorkerTraits = {},
): RegisterWorkerRequest {
  return create(RegisterWorkerRequestSchema, {
    worker: { name: workerName(index) },
    capacity: { actors: slots, resources: resources(String(cpus), `${cpus * GIBIBYTES_PER_CPU}Gi`) },
    defaultRuntime: { sandboxClass: classOf(index) },
  });
}

export async function createWorker(connection: Connection, index: number): Promise<void> {
  await connection.call(Control.method.createWorker, {
    worker: { metadata: { name: workerName(index) }, ...workerSpec(index) },
  });
}

export async function registerWorker(connection: Connection, index: number): Promise<void> {
  await connection.call(WorkerService.method.registerWorker, registration(index));
}

/** Creates and registers a placement-only worker. */
export async function addWorker(connection: Connection, index: number): Promise<void> {
  await createWorker(connection, index);
  await registerWorker(connection, index);
}

export function seedWorkers(connection: Connection, count: number): Promise<void> {
  return repeat(count, (index) => addWorker(connection, index));
}

export async function createTemplate(
  connection: Connection,
  template: typeof TEMPLATE,
  cpu: string,
  memory = ACTOR_SIZE.memory,
): Promise<void> {
  await connection.call(Control.method.createActorTemplate, {
    actorTemplate: {
      metadata: template,
      containers: [{ name: "main", command: ["agent"] }],
      sandboxConfig: { sandboxClass: ACTOR_CLASS },
      resources: resources(cpu, memory),
    },
  });
}

/** Creates one template that books cpu and memory, and suspended actors of it. */
export async function seedActors(connection: Connection, count: number): Promise<void> {
  await createTemplate(connection, TEMPLATE, ACTOR_SIZE.cpu);
  await repeat(count, (index) => createActor(connection, index));
}

export async function createActor(connection: Connection, index: number): Promise<void> {
  await connection.call(Control.method.createActor, {
    actor: { metadata: { atespace: ATESPACE, name: actorName(index) }, actorTemplate: TEMPLATE },
  });
}
