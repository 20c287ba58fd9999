import type { Actor } from "../../gen/ateapi/actor_pb.js";
import type { ActorTemplate, EnvVar } from "../../gen/ateapi/template_pb.js";
import { metadataOf } from "./refs.js";

/** The variables that an actor's programs get besides the template's. An interactive sandbox is told its name. */
export function environmentOf(actor: Actor, template: ActorTemplate): EnvVar[] {
  if (!template.interactive) return actor.env;
  const { atespace, name } = metadataOf(actor);
  return overlay(actor.env, [
    { $typeName: "ateapi.EnvVar", name: "BERTH_ACTOR", value: name },
    { $typeName: "ateapi.EnvVar", name: "BERTH_ATESPACE", value: atespace },
  ]);
}

/** Both lists as one. Where they share a name, the second wins. */
export function overlay(base: readonly EnvVar[], top: readonly EnvVar[]): EnvVar[] {
  return [...new Map([...base, ...top].map((variable) => [variable.name, variable])).values()];
}

export function bytesOf(env: readonly Pick<EnvVar, "name" | "value">[]): number {
  return new TextEncoder().encode(env.map(({ name, value }) => name + value).join("")).length;
}

/** The template as an agent is sent it, so that an agent of any release starts the actor with its variables. */
export function withVariables(template: ActorTemplate, env: readonly EnvVar[]): ActorTemplate {
  if (env.length === 0) return template;
  return {
    ...template,
    containers: template.containers.map((each) => ({ ...each, env: overlay(each.env, env) })),
  };
}
