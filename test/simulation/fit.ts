// Who fits where, worked out from actors, templates and workers alone, and with none of the scheduler's code.
import type { Actor, Snapshot } from "../../gen/ateapi/actor_pb.js";
import { type ObjectRef, type Resources, SnapshotFidelity } from "../../gen/ateapi/common_pb.js";
import type { ActorTemplate } from "../../gen/ateapi/template_pb.js";
import { type Worker, WorkerState } from "../../gen/ateapi/worker_pb.js";
import type { Assignment } from "../../gen/berth/store/v1/store_pb.js";
import { PlacementRule } from "../../gen/berth/v1/fleet_pb.js";
import { TEMPLATES } from "../../src/domain/templates/tables.js";
import { ASSIGNMENTS } from "../../src/domain/workers/tables.js";
import type { View } from "../../src/ledger/memory.js";
import type { History } from "./history.js";

/** What an actor needs of a worker. */
export interface Needs {
  readonly template: ActorTemplate;
  readonly cpus: number;
  readonly labels: Record<string, string>;
  readonly snapshot?: Snapshot;
  readonly keepsMemory?: boolean;
}

type Pairing = Needs &
  NonNullable<Worker["status"]> & { worker: Worker; booked: readonly Assignment[]; requireAgents: boolean };

/** Each thing that keeps an actor off a worker, by rule, in the order in which `explain` counts them. */
const BY_RULE: Record<string, Record<string, (pairing: Pairing) => unknown>> = {
  REGISTERED: { "no registration": ({ worker }) => !classOf(worker) },
  CLASS: {
    "another class": ({ worker, template }) => classOf(worker) !== template.sandboxConfig!.sandboxClass,
  },
  AVAILABLE: {
    "a drain": ({ state }) => state === WorkerState.DRAINING,
    "being marked unavailable": ({ state }) => state === WorkerState.UNAVAILABLE,
    "a cordon": ({ cordoned }) => cordoned,
    "a disconnection": ({ agent }) => agent?.session === "",
    "a benching": ({ conditions }) => conditions.some(({ type }) => type === "Benched"),
    "an agent with nothing to start": ({ agent, template }) => agent && template.containers.length === 0,
  },
  AGENT: { "no agent": ({ agent, requireAgents }) => requireAgents && !agent },
  SELECTOR: {
    "other labels": ({ worker, labels }) =>
      Object.keys(labels).some((key) => worker.labels[key] !== labels[key]),
  },
  TAINT: {
    "a taint": ({ worker, template }) =>
      worker.taints.some((taint) =>
        template.tolerations.every(
          ({ key, operator, value }) => key !== taint.key || (operator !== "Exists" && value !== taint.value),
        ),
      ),
  },
  SNAPSHOT: {
    "a pause elsewhere": ({ worker, snapshot }) =>
      snapshot?.locality && snapshot.locality !== worker.metadata!.name,
    "another store": ({ agent, snapshot }) => snapshot?.store && snapshot.store !== agent?.snapshotStore,
  },
  RUNTIME: {
    "another runtime": ({ defaultRuntime, snapshot, keepsMemory }) =>
      keepsMemory &&
      (snapshot!.sandboxRuntime?.version?.schemaVersion ?? "") !==
        (defaultRuntime?.version?.schemaVersion ?? ""),
  },
  FEATURE: {
    "an older agent": ({ agent, snapshot }) =>
      snapshot?.features.some((each) => !agent?.features.includes(each)),
  },
  DISK: { "low disk": ({ conditions }) => conditions.some(({ type }) => type === "LowOnDisk") },
  ROOM: {
    "no slot": ({ booked, capacity }) => booked.length >= (capacity?.actors ?? 0),
    "too little cpu": ({ booked, capacity, cpus }) =>
      booked.reduce((sum, { booking }) => sum + cpusOf(booking!.resources), cpus) >
      cpusOf(capacity?.resources),
  },
};

export const OBSTACLES = Object.entries(BY_RULE).flatMap(([rule, obstacles]) =>
  Object.entries(obstacles).map(([name, applies]) => ({
    rule: PlacementRule[rule as keyof typeof PlacementRule],
    name,
    applies,
  })),
);

export function obstaclesOn({ fleet, requireAgents }: History, worker: Worker, needs: Needs) {
  const booked = fleet.inScope(ASSIGNMENTS, worker.metadata!.name);
  const pairing = { ...worker.status!, ...needs, worker, booked, requireAgents };
  return OBSTACLES.filter(({ applies }) => applies(pairing));
}

/** What the journal notes when an actor waits although a worker has only this obstacle. */
export function heldBackBy(obstacle: string) {
  return `held back only by ${obstacle}`;
}

export function needsOf(fleet: View, actor: Actor, allowColdStart: boolean): Needs {
  const template = templateAt(fleet, actor.actorTemplate);
  const snapshot = actor.status!.snapshots.at(-1);
  return {
    template,
    cpus: desiredCpus(fleet, actor),
    labels: actor.workerSelector?.matchLabels ?? {},
    snapshot,
    keepsMemory:
      !allowColdStart &&
      snapshot?.fidelity === SnapshotFidelity.MEMORY &&
      snapshot.actorTemplateUid === template.metadata!.uid,
  };
}

/** The workers that could start a new actor of a template now. */
export function roomFor(history: History, ref: ObjectRef | undefined) {
  const template = templateAt(history.fleet, ref);
  const needs = { template, cpus: cpusOf(template.resources), labels: {} };
  return history.workers.filter((worker) => obstaclesOn(history, worker, needs).length === 0);
}

export function classOf(worker: Worker | undefined) {
  return worker?.status!.defaultRuntime?.sandboxClass;
}

/** Every quantity in a run is a whole number of cpus. */
export function cpusOf(resources: Resources | undefined) {
  return Number(resources?.limits[0]?.quantity ?? 0);
}

export function templateAt(fleet: View, ref: ObjectRef | undefined) {
  return fleet.get(TEMPLATES, { scope: ref!.atespace, name: ref!.name })!;
}

export function desiredCpus(fleet: View, { status, actorTemplate }: Actor) {
  return cpusOf(status!.desiredResources ?? templateAt(fleet, actorTemplate).resources);
}
