import type { SandboxRuntime } from "../../gen/ateapi/common_pb.js";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import { PlacementRule } from "../../gen/berth/v1/fleet_pb.js";
import type { Candidate } from "../model/candidate.js";
import { conditionOf } from "../model/conditions.js";
import { hasFeatures } from "../model/features.js";
import { fits, toResources, type Size } from "../model/size.js";
import { describeTaint, tolerates } from "../model/taints.js";
import type { Demand } from "./demand.js";

/** What the operator has chosen for the whole fleet. */
export interface PlacementSettings {
  /** Whether lightly or heavily loaded workers are preferred. */
  readonly placement: "spread" | "pack";
  /** Keeps actors off workers with no agent, where they would turn RUNNING with nothing started. */
  readonly requireAgents: boolean;
}

/** One thing that a worker must satisfy in order to take an actor. */
export interface Rule {
  readonly id: PlacementRule;
  readonly passes: (candidate: Candidate, demand: Demand, settings: PlacementSettings) => boolean;
  /** Completes "N workers ..." for those that fail it. */
  readonly failing: string;
  /** What to do when the workers that come closest fail this rule. */
  readonly advice: (demand: Demand) => string;
  /** The field of the request that would lift the rule. */
  readonly option?: string;
  /** More about the workers that fail it, or nothing. Only `explain` asks, since finding them visits the whole fleet. */
  readonly detail?: (failing: readonly Candidate[], demand: Demand) => string;
}

const TAINTS_NAMED_MAX = 5;

/** Who may host whom, in the order in which a refusal counts them. Placement, explanations and refusals all come from here. */
export const RULES: readonly Rule[] = [
  {
    id: PlacementRule.REGISTERED,
    passes: ({ sandboxClass }) => sandboxClass !== undefined,
    failing: "not registered",
    advice: registerOne,
  },
  {
    id: PlacementRule.CLASS,
    passes: (candidate, { sandboxClass }) => candidate.sandboxClass === sandboxClass,
    failing: "of another class",
    advice: registerOne,
  },
  {
    id: PlacementRule.AVAILABLE,
    passes: ({ available, worker }, { placementOnly }) =>
      available && !(placementOnly && worker.status?.agent),
    failing: "unavailable",
    advice: ({ sandboxClass, holder }) =>
      holder
        ? unpin(holder)
        : `bring a worker of class ${sandboxClass} back into service, or add one (explain says if any is cordoned)`,
    detail: countCordoned,
  },
  {
    id: PlacementRule.AGENT,
    passes: ({ worker }, _, { requireAgents }) => !requireAgents || worker.status?.agent !== undefined,
    failing: "without an agent",
    advice: ({ sandboxClass }) => `run an agent for a worker of class ${sandboxClass}`,
  },
  {
    id: PlacementRule.SELECTOR,
    passes: ({ worker }, { labels }) => labels.every(([key, value]) => worker.labels[key] === value),
    failing: "not matching the selector",
    advice: () => "check the selectors of the actor and its template against the workers' labels",
  },
  {
    id: PlacementRule.TAINT,
    passes: ({ worker }, { tolerations }) => worker.taints.every((taint) => tolerates(tolerations, taint)),
    failing: "with a taint that is not tolerated",
    advice: () => "add a toleration to the template or remove the taint, which explain names",
    detail: nameTaints,
  },
  {
    id: PlacementRule.SNAPSHOT,
    passes: ({ name, worker }, { holder, store }) =>
      (!holder || holder === name) && (!store || store === worker.status?.agent?.snapshotStore),
    failing: "unable to reach the snapshot",
    advice: ({ holder, store }) => (holder ? unpin(holder) : `start an agent on the snapshot store ${store}`),
  },
  {
    id: PlacementRule.RUNTIME,
    passes: ({ worker }, { memoryOf }) => !memoryOf || canRestore(worker, memoryOf),
    failing: "unable to restore the memory",
    advice: () => "add a worker with the snapshot's runtime, or allow a cold start, which drops the memory",
    option: "allow_cold_start",
  },
  {
    id: PlacementRule.FEATURE,
    passes: ({ worker }, { features }) => hasFeatures(worker, features),
    failing: "with an agent that lacks a feature",
    advice: ({ features }) => `upgrade an agent to one that has ${features.join(" and ")}`,
  },
  {
    id: PlacementRule.DISK,
    passes: ({ worker }) => !conditionOf(worker, "LowOnDisk"),
    failing: "low on disk",
    advice: ({ sandboxClass }) => `free some disk on a worker of class ${sandboxClass}, or add one`,
  },
  // Last, so that a worker counts here only if it lacks nothing else.
  {
    id: PlacementRule.ROOM,
    passes: ({ free }, { size }) => fits(size, free),
    failing: "without room for it",
    advice: ({ sandboxClass, size }) =>
      `suspend an actor or add capacity of class ${sandboxClass}, then retry${needs(size)}`,
  },
];

/** The place in `RULES` of the first rule that a worker fails, or -1 if it may take the actor. */
export function firstFailure(candidate: Candidate, demand: Demand, settings: PlacementSettings): number {
  return RULES.findIndex((rule) => !rule.passes(candidate, demand, settings));
}

/** Whether a worker may take the actor. It goes through the rules backwards, since most waiters lack only room. */
export function isEligible(candidate: Candidate, demand: Demand, settings: PlacementSettings): boolean {
  return !RULES.findLast((rule) => !rule.passes(candidate, demand, settings));
}

function countCordoned(failing: readonly Candidate[]): string {
  const cordoned = failing.filter(({ worker }) => worker.status?.cordoned).length;
  return cordoned > 0 ? `${cordoned} cordoned` : "";
}

function nameTaints(failing: readonly Candidate[], { tolerations }: Demand): string {
  const taints = failing
    .flatMap(({ worker }) => worker.taints)
    .filter((taint) => !tolerates(tolerations, taint));
  const names = [...new Set(taints.map(describeTaint))];
  return names.slice(0, TAINTS_NAMED_MAX).join(", ") + (names.length > TAINTS_NAMED_MAX ? " and others" : "");
}

function canRestore({ status }: Worker, { version: taken }: SandboxRuntime): boolean {
  const matches = (runtime: SandboxRuntime | undefined): boolean =>
    (runtime?.version?.schemaVersion ?? "") === (taken?.schemaVersion ?? "") &&
    (taken?.attributes ?? []).every(({ key, value }) =>
      runtime?.version?.attributes.some((own) => own.key === key && own.value === value),
    );
  return matches(status?.defaultRuntime) || (status?.restorableRuntimes.some(matches) ?? false);
}

/** Waiting for the worker is the last advice, since it may be draining and never come back. */
function unpin(holder: string): string {
  return `the actor is paused on worker ${holder} and resumes only there, so suspend or revert it first or, if that worker is only away, retry when it is back`;
}

function registerOne({ sandboxClass }: Demand): string {
  return `register a worker of class ${sandboxClass}`;
}

/** Names the resources, since a worker with free slots may still lack those. */
function needs(size: Size): string {
  const amounts = toResources(size)?.limits.map(({ name, quantity }) => `${quantity} ${name}`) ?? [];
  return amounts.length > 0 ? ` (the actor needs ${amounts.join(" and ")} on one worker)` : "";
}
