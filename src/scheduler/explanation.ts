import { create } from "@bufbuild/protobuf";
import { type Actor, ActorState } from "../../gen/ateapi/actor_pb.js";
import {
  type ExplainPlacementResponse,
  ExplainPlacementResponseSchema,
  PlacementRule,
} from "../../gen/berth/v1/fleet_pb.js";
import { Refusal } from "../domain/refusal.js";
import { metadataOf } from "../domain/resources.js";
import type { Demand, Rule } from "./eligibility.js";
import type { Tally } from "./shape.js";
import type { Survey } from "./worker-index.js";

/** For each rule: what the workers that fail it are, and what to do when they are the closest to fitting. */
const WORDING: Record<Rule, { readonly failing: string; readonly advice: (demand: Demand) => string }> = {
  [PlacementRule.REGISTERED]: { failing: "not registered", advice: registerOne },
  [PlacementRule.CLASS]: { failing: "of another class", advice: registerOne },
  [PlacementRule.AVAILABLE]: {
    failing: "unavailable",
    advice: ({ sandboxClass }) => `bring a worker of class ${sandboxClass} back into service, or add one`,
  },
  [PlacementRule.SELECTOR]: {
    failing: "not matching the selector",
    advice: () => "check the selectors of the actor and its template against the workers' labels",
  },
  [PlacementRule.ROOM]: {
    failing: "full",
    advice: ({ sandboxClass }) => `suspend an actor or add capacity of class ${sandboxClass}, then retry`,
  },
};

export function noPlacement(demand: Demand, tally: Tally): Refusal {
  const [closest] = tally.excluded.at(-1) ?? [PlacementRule.REGISTERED];
  return new Refusal(
    closest === PlacementRule.ROOM ? "FLEET_FULL" : "NO_MATCHING_WORKER",
    `${describeTally(tally)}; ${WORDING[closest].advice(demand)}`,
    { metadata: { sandbox_class: demand.sandboxClass } },
  );
}

/** `obstacle` is what would refuse a resume before any worker is considered. */
export function explain(
  actor: Actor,
  demand: Demand,
  survey: Survey,
  obstacle?: Refusal,
): ExplainPlacementResponse {
  const currentWorker = actor.status?.workerAssignment?.worker?.name ?? "";
  const refusal = obstacle ?? (currentWorker || survey.best ? undefined : noPlacement(demand, survey));
  const worker = survey.best && !currentWorker && !refusal ? metadataOf(survey.best).name : "";
  const outlook = currentWorker
    ? `${ActorState[actor.status?.state ?? ActorState.UNSPECIFIED]} on worker ${currentWorker}`
    : `would go to worker ${worker}; ${describeTally(survey)}`;
  return create(ExplainPlacementResponseSchema, {
    sandboxClass: demand.sandboxClass,
    worker,
    currentWorker,
    totalWorkers: totalOf(survey),
    eligibleWorkers: survey.eligible,
    exclusions: survey.excluded.map(([rule, workers]) => ({
      rule,
      workers,
      description: WORDING[rule].failing,
    })),
    refusalReason: refusal?.reason,
    summary: refusal?.message ?? outlook,
  });
}

function describeTally(tally: Tally): string {
  const counts = tally.excluded.map(([rule, workers]) => `${workers} ${WORDING[rule].failing}`).join(", ");
  return `${tally.eligible} of ${totalOf(tally)} workers fit${counts && `: ${counts}`}`;
}

function totalOf(tally: Tally): number {
  return tally.excluded.reduce((sum, [, workers]) => sum + workers, tally.eligible);
}

function registerOne({ sandboxClass }: Demand): string {
  return `register a worker of class ${sandboxClass}`;
}
