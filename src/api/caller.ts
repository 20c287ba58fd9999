import type { Worker } from "../../gen/ateapi/worker_pb.js";
import type { Labels } from "../model/labels.js";

export const ROLES = ["admin", "controller", "agent", "editor", "viewer"] as const;
export type Role = (typeof ROLES)[number];

/** Stands for every atespace, and for every value of a label. */
export const ANY = "*";

/** Where an agent runs, as its credential says. At least one is known. */
export interface NodeIdentity {
  readonly name?: string;
  readonly podUid?: string;
}

/** The workers that an agent may create for its own node. A worker is sent tenants' actors, so this is narrow. */
export interface CreateGrant {
  readonly classes: readonly string[];
  readonly pools: readonly string[];
  readonly namespaces: readonly string[];
  /** The values allowed for each key. */
  readonly labels: Readonly<Record<string, readonly string[]>>;
}

/** Who made a call, and what the policy gives them. */
export interface Caller {
  readonly subject: string;
  readonly node: NodeIdentity | undefined;
  /** `admin`, `controller` and `agent` as they are, and the others with an atespace, as in `viewer team-a`. */
  readonly roles: ReadonlySet<string>;
  readonly createGrants: readonly CreateGrant[];
}

/** Every caller of a server that has no policy. */
export const ANYONE: Caller = {
  subject: "anyone",
  node: undefined,
  roles: new Set(["admin", "agent"]),
  createGrants: [],
};

/**
 * An admin has every role but agent: a class is trusted because only the worker's own node can state it.
 * An editor is a viewer too. Given no atespace, a role in any one will do.
 */
export function hasRole(caller: Caller, role: Role, atespace = ""): boolean {
  if (role !== "agent" && caller.roles.has("admin")) return true;
  if (role !== "editor" && role !== "viewer") return caller.roles.has(role);
  if (role === "viewer" && hasRole(caller, "editor", atespace)) return true;
  if (atespace === "") return [...caller.roles].some((held) => held.startsWith(`${role} `));
  return caller.roles.has(`${role} ${atespace}`) || caller.roles.has(`${role} ${ANY}`);
}

/** In order, or undefined for all of them. */
export function visibleAtespaces(caller: Caller): string[] | undefined {
  if (hasRole(caller, "viewer", ANY)) return undefined;
  return [...new Set([...caller.roles].flatMap((held) => held.split(" ").slice(1)))].sort();
}

/** Whether the caller is this worker's own agent. */
export function speaksFor(caller: Caller, worker: Worker): boolean {
  if (caller === ANYONE) return true;
  const { node } = caller;
  if (!node || !hasRole(caller, "agent")) return false;
  return (
    (node.name ?? worker.nodeName) === worker.nodeName &&
    (node.podUid ?? worker.workerPodUid) === worker.workerPodUid
  );
}

export function seesWorker(caller: Caller, worker: Worker): boolean {
  return hasRole(caller, "controller") || speaksFor(caller, worker);
}

export function allowsLabels(grant: CreateGrant, labels: Labels): boolean {
  return Object.entries(labels).every(
    ([key, value]) =>
      Object.hasOwn(grant.labels, key) &&
      grant.labels[key]?.some((allowed) => allowed === ANY || allowed === value),
  );
}
