import { type Actor, ActorSchema, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { type Condition, ConditionStatus } from "../../../gen/ateapi/common_pb.js";
import { listPages } from "../../client/pages.js";
import { enumText, labelsText, orNone } from "../output/cells.js";
import type { Kind } from "./kind.js";

export function readinessOf({ status }: Actor): Condition | undefined {
  return status?.conditions.find(({ type }) => type === "Ready");
}

export function hostOf({ status }: Actor): string | undefined {
  return status?.workerAssignment?.worker?.name;
}

/** The template's name, with its atespace if that is not the actor's. */
export function templateText({ metadata, actorTemplate }: Actor): string {
  const { atespace = "", name = "" } = actorTemplate ?? {};
  return atespace === metadata?.atespace ? name : `${atespace}/${name}`;
}

export const actors: Kind<Actor> = {
  name: "actor",
  plural: "actors",
  scoped: true,
  schema: ActorSchema,
  listKey: "actors",
  columns: [
    { title: "STATE", cell: ({ status }) => enumText(ActorState, status?.state) },
    { title: "READY", cell: (actor) => enumText(ConditionStatus, readinessOf(actor)?.status) },
    { title: "TEMPLATE", cell: templateText },
    { title: "WORKER", cell: (actor) => orNone(hostOf(actor)) },
    { title: "REASON", wide: true, cell: (actor) => orNone(readinessOf(actor)?.reason) },
    { title: "NODE", wide: true, cell: ({ status }) => orNone(status?.workerAssignment?.nodeName) },
    { title: "SELECTOR", wide: true, cell: (actor) => labelsText(actor.workerSelector?.matchLabels) },
  ],
  get: ({ control }, actor) => control.getActor({ actor }),
  async *list({ control }, atespace) {
    for await (const page of listPages(control.listActors, { atespace })) yield page.actors;
  },
  create: ({ control }, actor) => control.createActor({ actor }),
  delete: ({ control }, actor, anyState) => control.deleteActor({ actor, anyState }),
};
