import { DNS_LABEL } from "../../src/model/names.js";
import type { Ref } from "../../src/model/refs.js";
import { Cell } from "./data/cell.js";
import { switchEntry } from "./history.js";
import { PHASES, STANDINGS, type Word } from "./words.js";

/** Each list, and the parameters of its address. */
const LISTS = {
  workers: ["class", "pool", "namespace", "labels", "standing", "from"],
  actors: ["atespace", "name", "state", "class", "labels", "page"],
  templates: ["atespace", "page"],
  "warm-pools": ["atespace", "page"],
  tags: ["atespace", "page"],
  atespaces: ["page"],
  search: ["name"],
} as const;
/** The lists whose objects have a view each, and the rest of such a view's address. */
const OBJECTS = { workers: "NAME", actors: "ATESPACE/NAME", templates: "ATESPACE/NAME", atespaces: "NAME" };
const CHOICES: Readonly<Record<string, readonly Word<unknown>[]>> = { standing: STANDINGS, state: PHASES };

export type List = keyof typeof LISTS;
export type Kind = keyof typeof OBJECTS;
export type Query = Readonly<Partial<Record<(typeof LISTS)[List][number], string>>>;

export type Route =
  | { readonly view: "overview" }
  | { readonly view: "list"; readonly list: List; readonly query: Query }
  | { readonly view: "object"; readonly list: Kind; readonly ref: Ref; readonly query: Query }
  | { readonly view: "malformed"; readonly problem: string };

export const route = new Cell(parseRoute(location.hash));
addEventListener("hashchange", () => {
  switchEntry();
  route.set(parseRoute(location.hash));
});

export function listHref(list: List, query: Query = {}): string {
  return `#/${list}${searchOf(query)}`;
}

/** A worker and an atespace have only a name. */
export function objectHref(kind: Kind, { atespace, name }: Partial<Ref>, query: Query = {}): string {
  const names = [atespace, name].flatMap((each) => (each ? encodeURIComponent(each) : []));
  return `#/${kind}/${names.join("/")}${searchOf(query)}`;
}

function searchOf(query: Query): string {
  const given = Object.entries<string | undefined>(query).flatMap(([key, value = ""]) =>
    value.trim() ? [[key, value.trim()]] : [],
  );
  return given.length > 0 ? `?${new URLSearchParams(given).toString()}` : "";
}

function parseRoute(hash: string): Route {
  const [, path = "", search = ""] = /^#?([^?]*)(.*)$/s.exec(hash) ?? [];
  const [list, ...names] = path.split("/").filter(Boolean);
  if (list === undefined) return { view: "overview" };
  if (!isKeyOf(LISTS, list)) return malformed(`There is no view named “${list}”.`);
  const given = new URLSearchParams(search);
  if (names.length === 0) return parseList(list, given);

  const invalid = names.find((name) => !DNS_LABEL.test(name));
  if (invalid)
    return malformed(`“${invalid}” is not a name: one has up to 63 lower-case letters, digits and hyphens.`);
  if (!isKeyOf(OBJECTS, list)) return malformed(`The address is #/${list}, with nothing after it.`);
  if (names.length !== OBJECTS[list].split("/").length)
    return malformed(`The address is #/${list}/${OBJECTS[list]}.`);
  const [name = "", atespace = ""] = names.toReversed();
  return { view: "object", list, ref: { atespace, name }, query: { page: given.get("page") ?? undefined } };
}

/** An unknown filter is an error. Ignoring it would list everything, as if it all matched. */
function parseList(list: List, given: URLSearchParams): Route {
  const known: readonly string[] = LISTS[list];
  const query: Record<string, string> = {};
  for (const [key, typed] of given) {
    if (!known.includes(key)) return malformed(`There is no filter named “${key}”. Use ${known.join(", ")}.`);
    const slugs = CHOICES[key]?.map(({ slug }) => slug);
    const value = slugs ? typed.trim().toLowerCase().replaceAll("_", "-") : typed.trim();
    if (!value) continue;
    if (slugs && !slugs.includes(value))
      return malformed(`“${typed}” is no ${key}. Use ${slugs.join(", ")}.`);
    query[key] = value;
  }
  return { view: "list", list, query };
}

function isKeyOf<Table extends object>(table: Table, key: string): key is keyof Table & string {
  return Object.hasOwn(table, key);
}

function malformed(problem: string): Route {
  return { view: "malformed", problem };
}
