import { InvalidArgumentError, Option } from "commander";
import { type Actor, ActorState, ActorStateSchema } from "../../gen/ateapi/actor_pb.js";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import type { BerthClient } from "../client/client.js";
import { listPages } from "../client/pages.js";
import { isWaiting, stateOf } from "../model/actor.js";
import { type LabelTest, parseSelector, SELECTOR_SYNTAX } from "../model/labels.js";
import { pathOf } from "../model/refs.js";
import { templateClass } from "../model/sandbox-class.js";
import { nonEmpty } from "./flags.js";
import { actors } from "./kinds/actors.js";
import type { Kind, Resource } from "./kinds/kind.js";
import { templates } from "./kinds/templates.js";
import { workers } from "./kinds/workers.js";
import { oneOf, UsageError } from "./usage.js";

/** The flags that narrow a listing. */
export interface Filter {
  readonly selector?: { readonly text: string; readonly matches: LabelTest };
  readonly sandboxClass?: string;
  readonly pool?: string;
  readonly state?: ActorState | "waiting";
}

/** `-l`. Every term, and every repeat of the flag, must hold. */
export function selectorOption(): Option {
  return new Option(
    "-l, --selector <selector>",
    "Select by label: zone=a, zone!=a, gpu, !gpu, 'zone in (a,b)' or 'zone notin (a,b)'. Join terms with commas; all must hold.",
  ).argParser((terms, earlier: Filter["selector"]): Filter["selector"] => {
    const text = earlier ? `${earlier.text},${terms}` : terms;
    const matches = parseSelector(text);
    if (!matches) throw new InvalidArgumentError(`Write ${SELECTOR_SYNTAX}.`);
    return { text, matches };
  });
}

export function poolOption(): Option {
  return new Option("--pool <name>", "Select the workers of this pool.").argParser(nonEmpty);
}

export function stateOption(): Option {
  const states = new Map<string, Filter["state"]>(
    ActorStateSchema.values.slice(1).map(({ localName, number }) => [localName.toLowerCase(), number]),
  ).set("waiting", "waiting");
  return new Option(
    "--state <state>",
    `Select the actors in this state: ${oneOf([...states.keys()])}. The last means queued for room.`,
  ).argParser((word) => {
    const state = states.get(word.toLowerCase());
    if (!state) throw new InvalidArgumentError(`Use ${oneOf([...states.keys()])}.`);
    return state;
  });
}

export function narrows({ selector, sandboxClass, pool, state }: Filter): boolean {
  return Boolean(selector ?? sandboxClass ?? pool ?? state);
}

export function checkFilter(kind: Kind, { selector, sandboxClass, pool, state }: Filter): void {
  if (selector && kind !== workers && kind !== actors)
    throw new UsageError(`${kind.plural} have no labels: leave out -l.`);
  if (pool && kind !== workers) throw new UsageError("only workers are filtered by pool: leave out --pool.");
  if (state && kind !== actors) throw new UsageError("only actors are filtered by state: leave out --state.");
  if (sandboxClass && !kind.classOf && kind !== actors)
    throw new UsageError(`${kind.plural} have no class: leave out --sandbox-class.`);
}

/** The server filters workers and actors, of which there are many. An empty atespace means all. */
export async function* findPages(
  client: BerthClient,
  kind: Kind,
  atespace: string,
  filter: Filter,
): AsyncGenerator<Resource[]> {
  const { selector, sandboxClass, pool: workerPool, state } = filter;
  if (kind === workers) {
    const request = { filter: { sandboxClass, workerPool, labelSelector: selector?.text } };
    for await (const page of listPages(client.survey.findWorkers, request)) yield page.workers;
  } else if (kind === actors) {
    const request = {
      atespace,
      sandboxClass,
      labelSelector: selector?.text,
      ...(state === "waiting" ? { waiting: true } : { state }),
    };
    for await (const page of listPages(client.survey.findActors, request)) yield page.actors;
  } else {
    for await (const page of kind.list(client, atespace))
      yield page.filter((object) => kind.classOf?.(object) === sandboxClass);
  }
}

/** Applies a filter to one object that was named or watched. `classes` caches each template's class. */
export async function passes(
  client: BerthClient,
  kind: Kind,
  { selector, sandboxClass, pool, state }: Filter,
  object: Resource,
  classes: Map<string, string | undefined>,
): Promise<boolean> {
  if (selector && !selector.matches((object as Worker | Actor).labels)) return false;
  if (pool && (object as Worker).workerPool !== pool) return false;
  if (state && !(state === "waiting" ? isWaiting(object as Actor) : stateOf(object as Actor) === state))
    return false;
  if (!sandboxClass) return true;
  if (kind !== actors) return kind.classOf?.(object) === sandboxClass;
  const { atespace = "", name = "" } = (object as Actor).actorTemplate ?? {};
  const path = pathOf({ atespace, name });
  if (!classes.has(path)) classes.set(path, templateClass(await templates.get(client, { atespace, name })));
  return classes.get(path) === sandboxClass;
}
