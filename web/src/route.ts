import { DNS_LABEL } from "../../src/model/names.js";
import { Cell } from "./data/cell.js";
import { PHASES, STANDINGS, type Word } from "./words.js";

const PARAMETERS = {
  workers: ["class", "pool", "namespace", "labels", "standing", "from"],
  actors: ["atespace", "state", "class", "page"],
} as const;
const CHOICES: Readonly<Record<string, readonly Word<unknown>[]>> = { standing: STANDINGS, state: PHASES };

export type List = keyof typeof PARAMETERS;
export type Query<L extends List> = Readonly<Partial<Record<(typeof PARAMETERS)[L][number], string>>>;

export type Route =
  | { readonly view: "overview" }
  | { readonly view: "workers"; readonly query: Query<"workers"> }
  | { readonly view: "actors"; readonly query: Query<"actors"> }
  | { readonly view: "worker"; readonly name: string }
  | { readonly view: "actor"; readonly atespace: string; readonly name: string }
  | { readonly view: "malformed"; readonly problem: string };

export const route = new Cell(parseRoute(location.hash));
addEventListener("hashchange", () => route.set(parseRoute(location.hash)));

export function listHref<L extends List>(list: L, query?: Query<L>): string {
  const given = Object.entries<string | undefined>(query ?? {}).flatMap(([key, value]) =>
    value ? [[key, value]] : [],
  );
  return given.length > 0 ? `#/${list}?${new URLSearchParams(given).toString()}` : `#/${list}`;
}

export function workerHref(name: string): string {
  return `#/workers/${encodeURIComponent(name)}`;
}

export function actorHref(atespace: string, name: string): string {
  return `#/actors/${encodeURIComponent(atespace)}/${encodeURIComponent(name)}`;
}

function parseRoute(hash: string): Route {
  const [, path = "", search = ""] = /^#?([^?]*)(.*)$/s.exec(hash) ?? [];
  const [list, ...names] = path.split("/").filter(Boolean);
  if (list === undefined) return { view: "overview" };
  if (list !== "workers" && list !== "actors") return malformed(`There is no view named “${list}”.`);

  const [first, second, third] = names;
  const invalid = names.find((name) => !DNS_LABEL.test(name));
  if (invalid)
    return malformed(`“${invalid}” is not a name: one has up to 63 lower-case letters, digits and hyphens.`);
  if (first === undefined) return parseList(list, search);
  if (list === "workers")
    return second ? malformed("A worker's address is #/workers/NAME.") : { view: "worker", name: first };
  return second && !third
    ? { view: "actor", atespace: first, name: second }
    : malformed("An actor's address is #/actors/ATESPACE/NAME.");
}

/** An unknown filter is an error. Ignoring it would list everything, as if it all matched. */
function parseList(view: List, search: string): Route {
  const known: readonly string[] = PARAMETERS[view];
  const query: Record<string, string> = {};
  for (const [key, value] of new URLSearchParams(search)) {
    if (!known.includes(key)) return malformed(`There is no filter named “${key}”. Use ${known.join(", ")}.`);
    if (!value) continue;
    const slugs = CHOICES[key]?.map(({ slug }) => slug);
    const text = slugs ? value.toLowerCase().replaceAll("_", "-") : value;
    if (slugs && !slugs.includes(text)) return malformed(`“${value}” is no ${key}. Use ${slugs.join(", ")}.`);
    query[key] = text;
  }
  return { view, query };
}

function malformed(problem: string): Route {
  return { view: "malformed", problem };
}
