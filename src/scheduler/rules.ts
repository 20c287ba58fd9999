import type { SandboxRuntime } from "../../gen/ateapi/common_pb.js";
import type { Toleration } from "../../gen/ateapi/template_pb.js";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import { PlacementRule } from "../../gen/berth/v1/fleet_pb.js";
import { hasFeatures } from "../model/features.js";
import { fits, type Size } from "../model/size.js";
import type { Candidate } from "../model/candidate.js";
import { tolerates } from "../model/taints.js";

/** What an actor asks of a worker. Actors with equal demands have the same *shape*. */
export interface Demand {
  readonly sandboxClass: string;
  /** Pairs rather than a map: the template and the actor may ask for different values of one key. */
  readonly labels: readonly (readonly [key: string, value: string])[];
  readonly tolerations: readonly Toleration[];
  readonly size: Size;
  /** The worker that holds the actor's local snapshot. */
  readonly holder?: string;
  /** The snapshot store that holds its durable one. */
  readonly store?: string;
  /** The runtime whose memory image is to be restored. */
  readonly memoryOf?: SandboxRuntime;
  /** What the worker's agent must be able to do. */
  readonly features?: readonly string[];
  /** It has nothing for an agent to start. */
  readonly placementOnly?: boolean;
}

export type Rule = Exclude<PlacementRule, PlacementRule.UNSPECIFIED>;

/** In the order of checking. */
export const RULES = Object.values(PlacementRule)
  .filter((rule): rule is Rule => typeof rule === "number" && rule !== PlacementRule.UNSPECIFIED)
  .sort((a, b) => Number(a === PlacementRule.ROOM) - Number(b === PlacementRule.ROOM));

export function shapeKey({
  sandboxClass,
  labels,
  tolerations,
  size,
  holder,
  store,
  memoryOf,
  features = [],
  placementOnly,
}: Demand): string {
  const tolerated = tolerations.map(({ key, operator, value }) => `${key},${operator},${value}`).join(" ");
  const runtime = memoryOf && JSON.stringify(memoryOf.version ?? null);
  return [
    sandboxClass,
    size.cpu,
    size.memory,
    holder,
    store,
    placementOnly,
    labels.join(" "),
    tolerated,
    runtime,
    features.join(" "),
  ].join("\n");
}

/** The one statement of who may host whom. Placement, explanations and refusals all come from here. */
export function firstFailedRule(candidate: Candidate, demand: Demand): Rule | undefined {
  if (candidate.sandboxClass === undefined) return PlacementRule.REGISTERED;
  if (candidate.sandboxClass !== demand.sandboxClass) return PlacementRule.CLASS;
  const { worker } = candidate;
  if (!candidate.available || (demand.placementOnly && worker.status?.agent)) return PlacementRule.AVAILABLE;
  for (const [key, value] of demand.labels) {
    if (worker.labels[key] !== value) return PlacementRule.SELECTOR;
  }
  for (const taint of worker.taints) if (!tolerates(demand.tolerations, taint)) return PlacementRule.TAINT;
  if (demand.holder !== undefined && demand.holder !== worker.metadata?.name) return PlacementRule.SNAPSHOT;
  if (demand.store !== undefined && demand.store !== worker.status?.agent?.snapshotStore)
    return PlacementRule.SNAPSHOT;
  if (demand.memoryOf && !canRestore(worker, demand.memoryOf)) return PlacementRule.RUNTIME;
  if (demand.features && !hasFeatures(worker, demand.features)) return PlacementRule.FEATURE;
  if (!fits(demand.size, candidate.free)) return PlacementRule.ROOM;
  return undefined;
}

function canRestore({ status }: Worker, { version: taken }: SandboxRuntime): boolean {
  const matches = (runtime: SandboxRuntime | undefined): boolean =>
    (runtime?.version?.schemaVersion ?? "") === (taken?.schemaVersion ?? "") &&
    (taken?.attributes ?? []).every(({ key, value }) =>
      runtime?.version?.attributes.some((own) => own.key === key && own.value === value),
    );
  return matches(status?.defaultRuntime) || (status?.restorableRuntimes.some(matches) ?? false);
}
