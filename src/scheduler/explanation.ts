import { create } from "@bufbuild/protobuf";
import { type Actor, ActorState } from "../../gen/ateapi/actor_pb.js";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import {
  type ExplainPlacementResponse,
  ExplainPlacementResponseSchema,
  PlacementRule,
} from "../../gen/berth/v1/fleet_pb.js";
import { metadataOf, present } from "../model/refs.js";
import { Refusal } from "../model/refusal.js";
import type { Demand } from "./demand.js";
import { Fleet } from "./fleet.js";
import { type Rule, RULES } from "./rules.js";
import type { Tally } from "./shape.js";

/** Where an actor can go, or why nowhere, and the demand that this answers. */
export interface Plan {
  readonly demand: Demand;
  readonly target: Worker | Refusal;
}

export function noPlacement(demand: Demand, tally: Tally): Refusal {
  const { id, advice, option } = tally.excluded.at(-1)?.[0] ?? present(RULES[0]);
  return new Refusal(
    id === PlacementRule.ROOM ? "FLEET_FULL" : "NO_MATCHING_WORKER",
    `${describeTally(tally)}; ${advice(demand)}`,
    {
      metadata: { sandbox_class: demand.sandboxClass, ...(option && { option }) },
    },
  );
}

export function explain(actor: Actor, { demand, target }: Plan, fleet: Fleet): ExplainPlacementResponse {
  const tally = fleet.tally(demand);
  const describe = (rule: Rule): string => {
    const detail = rule.detail?.(
      fleet.select((candidate) => fleet.failedRule(candidate, demand) === rule),
      demand,
    );
    return detail ? `${rule.failing} (${detail})` : rule.failing;
  };
  const explanation = create(ExplainPlacementResponseSchema, {
    sandboxClass: demand.sandboxClass,
    totalWorkers: totalOf(tally),
    eligibleWorkers: tally.eligible,
    exclusions: tally.excluded.map(([rule, workers]) => ({
      rule: rule.id,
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

function describeTally(tally: Tally): string {
  const counts = tally.excluded.map(([rule, workers]) => `${workers} ${rule.failing}`).join(", ");
  return `${tally.eligible} of ${totalOf(tally)} workers fit${counts && `: ${counts}`}`;
}

function totalOf(tally: Tally): number {
  return tally.excluded.reduce((sum, [, workers]) => sum + workers, tally.eligible);
}
