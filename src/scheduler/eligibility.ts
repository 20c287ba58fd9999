import type { Actor } from "../../gen/ateapi/actor_pb.js";
import type { ActorTemplate } from "../../gen/ateapi/template_pb.js";
import { PlacementRule } from "../../gen/berth/v1/fleet_pb.js";
import { templateClass } from "../domain/sandbox-class.js";
import { actorSize, fits, type Size } from "../domain/size.js";
import type { Candidate } from "./candidate.js";

/** What an actor asks of a worker. Actors with equal demands have the same *shape*. */
export interface Demand {
  readonly sandboxClass: string;
  /** Pairs rather than a map: the template and the actor may ask for different values of one key. */
  readonly labels: readonly (readonly [key: string, value: string])[];
  readonly size: Size;
}

export type Rule = Exclude<PlacementRule, PlacementRule.UNSPECIFIED>;

export const RULES = Object.values(PlacementRule).filter(
  (rule): rule is Rule => typeof rule === "number" && rule !== PlacementRule.UNSPECIFIED,
);

export function demandOf(actor: Actor, template: ActorTemplate): Demand {
  return {
    sandboxClass: templateClass(template),
    labels: [
      ...Object.entries(template.workerSelector?.matchLabels ?? {}),
      ...Object.entries(actor.workerSelector?.matchLabels ?? {}),
    ],
    size: actorSize(template.resources),
  };
}

export function shapeKey({ sandboxClass, labels, size }: Demand): string {
  return `${sandboxClass} ${size.cpu} ${size.memory} ${labels.join(" ")}`;
}

/** The one statement of who may host whom. Placement, explanations and refusals all come from here. */
export function firstFailedRule(candidate: Candidate, demand: Demand): Rule | undefined {
  if (candidate.sandboxClass === undefined) return PlacementRule.REGISTERED;
  if (candidate.sandboxClass !== demand.sandboxClass) return PlacementRule.CLASS;
  if (!candidate.available) return PlacementRule.AVAILABLE;
  for (const [key, value] of demand.labels) {
    if (candidate.worker.labels[key] !== value) return PlacementRule.SELECTOR;
  }
  if (!fits(demand.size, candidate.free)) return PlacementRule.ROOM;
  return undefined;
}
