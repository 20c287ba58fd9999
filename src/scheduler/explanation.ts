import { create } from "@bufbuild/protobuf";
import { type Actor, ActorState } from "../../gen/ateapi/actor_pb.js";
import {
  type ExplainPlacementResponse,
  ExplainPlacementResponseSchema,
  PlacementRule,
} from "../../gen/berth/v1/fleet_pb.js";
import type { Plan } from "../domain/actors/placement.js";
import type { Ledger } from "../domain/ledger.js";
import { formatQuantity } from "../model/quantity.js";
import { metadataOf, present } from "../model/refs.js";
import { Refusal } from "../model/refusal.js";
import { workerClass } from "../model/sandbox-class.js";
import { RESOURCE_NAMES, type Size } from "../model/size.js";
import { describeTaint, tolerates } from "../model/taints.js";
import { type Demand, firstFailedRule, type Rule } from "./rules.js";
import type { Tally } from "./shape.js";

const TAINTS_NAMED_MAX = 5;

/** For each rule: what the workers that fail it are, and what to do when they are the closest to fitting. */
const WORDING: Record<Rule, { readonly failing: string; readonly advice: (demand: Demand) => string }> = {
  [PlacementRule.REGISTERED]: { failing: "not registered", advice: registerOne },
  [PlacementRule.CLASS]: { failing: "of another class", advice: registerOne },
  [PlacementRule.AVAILABLE]: {
    failing: "unavailable",
    advice: ({ sandboxClass, holder }) =>
      holder === undefined
        ? `bring a worker of class ${sandboxClass} back into service, or add one (explain says if any is cordoned)`
        : unpin(holder),
  },
  [PlacementRule.SELECTOR]: {
    failing: "not matching the selector",
    advice: () => "check the selectors of the actor and its template against the workers' labels",
  },
  [PlacementRule.TAINT]: {
    failing: "with a taint that is not tolerated",
    advice: () => "add a toleration to the template or remove the taint, which explain names",
  },
  [PlacementRule.SNAPSHOT]: {
    failing: "unable to reach the snapshot",
    advice: ({ holder, store = "" }) =>
      holder === undefined ? `start an agent on the snapshot store ${store}` : unpin(holder),
  },
  [PlacementRule.RUNTIME]: {
    failing: "unable to restore the memory",
    advice: () => "add a worker with the snapshot's runtime, or allow a cold start, which drops the memory",
  },
  [PlacementRule.AGENT]: { failing: "with no agent", advice: () => "start an agent" },
  [PlacementRule.FEATURE]: {
    failing: "with an agent that lacks a feature",
    advice: ({ features = [] }) => `upgrade an agent to one that has ${features.join(" and ")}`,
  },
  [PlacementRule.ROOM]: {
    failing: "full",
    advice: ({ sandboxClass, size }) =>
      `suspend an actor or add capacity of class ${sandboxClass}, then retry${needs(size)}`,
  },
};

export function noPlacement(demand: Demand, tally: Tally): Refusal {
  const [closest] = tally.excluded.at(-1) ?? [PlacementRule.REGISTERED];
  return new Refusal(
    closest === PlacementRule.ROOM ? "FLEET_FULL" : "NO_MATCHING_WORKER",
    `${describeTally(tally)}; ${WORDING[closest].advice(demand)}`,
    {
      metadata: {
        sandbox_class: demand.sandboxClass,
        ...(closest === PlacementRule.RUNTIME && { option: "allow_cold_start" }),
      },
    },
  );
}

export function explain(
  actor: Actor,
  { demand, target }: Plan,
  fleet: Ledger["fleet"],
): ExplainPlacementResponse {
  const tally = fleet.tally(demand);
  const describe = (rule: Rule): string => {
    if (rule === PlacementRule.TAINT) return `${WORDING[rule].failing} (${taintsAgainst(demand, fleet)})`;
    const cordoned = rule === PlacementRule.AVAILABLE ? countCordoned(demand, fleet) : 0;
    return WORDING[rule].failing + (cordoned > 0 ? ` (${cordoned} cordoned)` : "");
  };
  const explanation = create(ExplainPlacementResponseSchema, {
    sandboxClass: demand.sandboxClass,
    totalWorkers: totalOf(tally),
    eligibleWorkers: tally.eligible,
    exclusions: tally.excluded.map(([rule, workers]) => ({
      rule,
      workers,
      description: describe(rule),
    })),
  });
  const { state, workerAssignment } = present(actor.status);
  const currentWorker = workerAssignment?.worker?.name;
  if (currentWorker)
    return { ...explanation, currentWorker, summary: `${ActorState[state]} on worker ${currentWorker}` };
  if (target instanceof Refusal)
    return { ...explanation, refusalReason: target.reason, summary: target.message };
  const worker = metadataOf(target).name;
  return { ...explanation, worker, summary: `would go to worker ${worker}; ${describeTally(tally)}` };
}

/** This visits the workers, which an explanation can afford and a refusal cannot. */
function taintsAgainst(demand: Demand, fleet: Ledger["fleet"]): string {
  const names = new Set<string>();
  for (const worker of fleet.each("workers", "")) {
    if (
      worker.taints.length === 0 ||
      firstFailedRule(present(fleet.candidate(metadataOf(worker).name)), demand) !== PlacementRule.TAINT
    )
      continue;
    for (const taint of worker.taints)
      if (!tolerates(demand.tolerations, taint)) names.add(describeTaint(taint));
    if (names.size > TAINTS_NAMED_MAX)
      return `${[...names].slice(0, TAINTS_NAMED_MAX).join(", ")} and others`;
  }
  return [...names].join(", ");
}

function countCordoned({ sandboxClass }: Demand, fleet: Ledger["fleet"]): number {
  return fleet
    .all("workers")
    .filter((worker) => worker.status?.cordoned && workerClass(worker) === sandboxClass).length;
}

function describeTally(tally: Tally): string {
  const counts = tally.excluded.map(([rule, workers]) => `${workers} ${WORDING[rule].failing}`).join(", ");
  return `${tally.eligible} of ${totalOf(tally)} workers fit${counts && `: ${counts}`}`;
}

function totalOf(tally: Tally): number {
  return tally.excluded.reduce((sum, [, workers]) => sum + workers, tally.eligible);
}

/** The holder may be draining, which is final, so waiting for it comes last. */
function unpin(holder: string): string {
  return `the actor is paused on worker ${holder} and resumes only there, so suspend or revert it first or, if that worker is only away, retry when it is back`;
}

function registerOne({ sandboxClass }: Demand): string {
  return `register a worker of class ${sandboxClass}`;
}

/** A worker with free slots counts as full when it lacks these. */
function needs(size: Size): string {
  const amounts = RESOURCE_NAMES.filter((name) => size[name] > 0n).map(
    (name) => `${formatQuantity(name, size[name])} ${name}`,
  );
  return amounts.length > 0 ? ` (the actor needs ${amounts.join(" and ")} on one worker)` : "";
}
