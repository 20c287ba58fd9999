/** The server's other rhythms follow from it: a heartbeat each second, and a lease of three. */
export const GRACE_MS = 6000;
export const OPERATION_TIMEOUT_MS = 8000;
/** A fault can outlast every lease, grace period and deadline. */
export const FAULT_MS_MAX = 12_000;

export const CLASSES = ["gvisor", "microvm"];
export const ATESPACE = "default";
/** Few, so that calls collide. */
export const ACTORS = ["a1", "a2", "a3", "a4", "a5", "a6"];

export interface WorkerPlan {
  readonly name: string;
  readonly sandboxClass: string;
  readonly store: string;
  /** Memory snapshots move only between workers with the same. */
  readonly runtimeVersion: string;
  /** Its agent states no features, so it cannot restore what the others have saved. */
  readonly older?: true;
}

export const AGENT_WORKERS: readonly WorkerPlan[] = [
  { name: "w1", sandboxClass: "gvisor", store: "east", runtimeVersion: "1" },
  { name: "w2", sandboxClass: "gvisor", store: "east", runtimeVersion: "1", older: true },
  { name: "w3", sandboxClass: "gvisor", store: "east", runtimeVersion: "2" },
  { name: "w4", sandboxClass: "microvm", store: "west", runtimeVersion: "1" },
  { name: "w5", sandboxClass: "gvisor", store: "west", runtimeVersion: "1" },
];
/** It never has an agent. */
export const PLAIN_WORKER = "plain";
export const WORKERS = [...AGENT_WORKERS.map(({ name }) => name), PLAIN_WORKER];

/** It has no container, so only the plain worker can take its actors. */
export const EMPTY_TEMPLATE = "empty";
/** Two small actors fill a worker's slots, and a large one leaves too little cpu for a second. */
export const TEMPLATES = [
  { name: "small", weight: 3, sandboxClass: "gvisor", cpus: 1, tolerations: [{ key: "team", value: "red" }] },
  {
    name: "large",
    weight: 3,
    sandboxClass: "gvisor",
    cpus: 3,
    tolerations: [{ key: "team", operator: "Exists" }],
  },
  { name: "other", weight: 3, sandboxClass: "microvm", cpus: 1, tolerations: [] },
  { name: EMPTY_TEMPLATE, weight: 1, sandboxClass: "gvisor", cpus: 1, tolerations: [] },
];
export const WORKER_SLOTS = 2;
export const WORKER_CPUS = 4;

export const TAINTS = ["red", "blue"].map((value) => ({ key: "team", value }));
/** Each fits the fleet at its largest, if nothing else runs. */
export const POOL_SPECS = [
  { name: "p1", template: "small", sizeMax: 3 },
  { name: "p2", template: "other", sizeMax: 2 },
];
/** Few, so that claims are repeated. */
export const CLAIM_IDS = ["c1", "c2", "c3"];

export function cpus(count: number) {
  return { limits: [{ name: "cpu", quantity: String(count) }] };
}
