import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { AtespaceSummarySchema, FindActorsRequest } from "../../../gen/berth/v1/survey_pb.js";
import { countStates, namesInState } from "../../domain/actors/roster.js";
import { ACTORS } from "../../domain/actors/tables.js";
import { WAITERS } from "../../domain/queue/tables.js";
import { TEMPLATES, USAGE } from "../../domain/templates/tables.js";
import { decodeRecord } from "../../ledger/codec.js";
import type { View } from "../../ledger/memory.js";
import type { Listing } from "../../ledger/queries.js";
import { isWaiting, stateOf } from "../../model/actor.js";
import { type Key, keyOf, pathOf, present } from "../../model/refs.js";
import { templateClass } from "../../model/sandbox-class.js";
import { compareText } from "../../model/text.js";
import type { Range, Reader, StoredRow } from "../../store/driver.js";
import { pageWithin, STRIDE } from "../../store/scan.js";
import { take } from "../../store/take.js";
import { parseSelector } from "../../model/labels.js";

type Filter = Pick<FindActorsRequest, "state" | "waiting" | "sandboxClass" | "labelSelector" | "name">;

/** Each is a query of its own, and on PostgreSQL a round trip. */
const ATESPACES_READ_MAX = 64;
/** Sorts before every name. */
const BEFORE_ALL_NAMES = "-";

/** Where the actors of a filter may be. */
export interface Search {
  readonly matches: (actor: Actor) => boolean;
  /** `last` is where to go on from, if there is more to read. */
  readonly read: (reader: Reader) => Promise<{ rows: readonly StoredRow[]; last: Key | undefined }>;
}

/** `atespaces` are in order. */
export function summarizeActors(
  view: View,
  atespaces: readonly string[],
): MessageInitShape<typeof AtespaceSummarySchema>[] {
  const totals = new Map<string, number>();
  for (const { atespace, actors } of view.all(USAGE))
    totals.set(atespace, (totals.get(atespace) ?? 0) + actors);
  return atespaces.map((atespace) => {
    const counts = countStates(view, atespace);
    const suspended = [...counts.values()].reduce((rest, actors) => rest - actors, totals.get(atespace) ?? 0);
    const states = [...counts.set(ActorState.SUSPENDED, suspended)]
      .filter(([, actors]) => actors > 0)
      .sort(([a], [b]) => a - b)
      .map(([state, actors]) => ({ state, actors }));
    return { atespace, states, waiting: view.count(WAITERS, atespace) };
  });
}

/** The memory names the actors of every state but SUSPENDED. Those, being most, are found by reading on. */
export function planSearch(view: View, filter: Filter, atespaces: readonly string[], range: Range): Search {
  const { state, sandboxClass, name, waiting } = filter;
  const usage = view
    .all(USAGE)
    .filter(
      ({ template }) =>
        !sandboxClass ||
        templateClass(present(view.get(TEMPLATES, keyOf(present(template))))) === sandboxClass,
    );
  const templates = new Set(usage.map(({ template }) => pathOf(present(template))));
  const inhabited = new Set(usage.map(({ atespace }) => atespace));
  const scopes = atespaces.filter((atespace) => inhabited.has(atespace));
  const labelsMatch = parseSelector(filter.labelSelector);
  const matches = (actor: Actor): boolean =>
    (!state || stateOf(actor) === state) &&
    (!waiting || isWaiting(actor)) &&
    (!labelsMatch || labelsMatch(actor.labels)) &&
    (!sandboxClass || templates.has(pathOf(present(actor.actorTemplate))));

  const stride = {
    ...range,
    scope: undefined,
    rowsMax:
      sandboxClass || labelsMatch || name || state === ActorState.SUSPENDED ? STRIDE.rowsMax : range.rowsMax,
  };
  const namesIn = candidateNames(view, filter);
  const keys = namesIn && firstKeys(scopes, namesIn, range.after, stride.rowsMax + 1);
  return {
    matches,
    read: (reader) => (keys ? readKeys(reader, keys, stride) : readOn(reader, scopes, stride)),
  };
}

/** The names in an atespace that may match a filter, where those are known without reading the store. */
function candidateNames(
  view: View,
  { name, waiting, state }: Filter,
): ((atespace: string) => Iterable<string>) | undefined {
  if (name) return () => [name];
  if (waiting) return (atespace) => view.names(WAITERS, atespace);
  if (state === ActorState.UNSPECIFIED || state === ActorState.SUSPENDED) return undefined;
  return (atespace) => namesInState(view, atespace, state);
}

export async function runSearch(
  reader: Reader,
  { matches, read }: Search,
  actorsMax: number,
): Promise<Listing<Actor>> {
  const { rows, last } = await read(reader);
  const records: Actor[] = [];
  for (const [index, row] of rows.entries()) {
    const actor = decodeRecord(ACTORS, row.body);
    if (matches(actor) && records.push(actor) === actorsMax && index + 1 < rows.length)
      return { records, last: row };
  }
  return { records, last };
}

async function readOn(reader: Reader, scopes: readonly string[], range: Range): ReturnType<Search["read"]> {
  const ahead = scopes.filter((scope) => scope >= (range.after?.scope ?? ""));
  const { rows, more } = await pageWithin(reader, ACTORS.name, range, ahead.slice(0, ATESPACES_READ_MAX));
  if (more) return { rows, last: rows.at(-1) };
  const scope = ahead[ATESPACES_READ_MAX];
  return { rows, last: scope === undefined ? undefined : { scope, name: BEFORE_ALL_NAMES } };
}

/** A key beyond the range only says that there are more. An actor may have been deleted since it was named. */
async function readKeys(reader: Reader, keys: readonly Key[], range: Range): ReturnType<Search["read"]> {
  const wanted = keys.slice(0, range.rowsMax);
  const found = await reader.rows(ACTORS.name, wanted);
  const { rows, more } = take(
    found.sort((a, b) => compareText(a.scope, b.scope) || compareText(a.name, b.name)),
    range,
  );
  return { rows, last: more ? rows.at(-1) : keys.length > wanted.length ? wanted.at(-1) : undefined };
}

function firstKeys(
  scopes: readonly string[],
  namesIn: (scope: string) => Iterable<string>,
  after: Key | undefined,
  count: number,
): Key[] {
  const keys: Key[] = [];
  for (const scope of scopes) {
    if (keys.length === count) break;
    if (after && scope < after.scope) continue;
    const names = firstNames(namesIn(scope), scope === after?.scope ? after.name : "", count - keys.length);
    keys.push(...names.map((name) => ({ scope, name })));
  }
  return keys;
}

/** The lowest few, without sorting them all. */
function firstNames(names: Iterable<string>, after: string, count: number): string[] {
  let lowest: string[] = [];
  let bar: string | undefined;
  for (const name of names) {
    if (name <= after || (bar !== undefined && name > bar) || lowest.push(name) < 2 * count) continue;
    lowest = lowest.sort(compareText).slice(0, count);
    bar = lowest.at(-1);
  }
  return lowest.sort(compareText).slice(0, count);
}
