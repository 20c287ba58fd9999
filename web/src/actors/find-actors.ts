import type { CallOptions } from "@connectrpc/connect";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { type Page, PAGE_ROWS, survey } from "../data/api.js";
import type { Query } from "../route.js";
import { PHASES, valueOf } from "../words.js";

/** The search is repeated every second or two, so a rare match must not make it read every actor. */
const CALLS_MAX = 4;

export async function findActors(query: Query, options: CallOptions): Promise<Page<Actor>> {
  const phase = valueOf(PHASES, query.state);
  const filter = {
    atespace: query.atespace,
    name: query.name,
    sandboxClass: query.class,
    labelSelector: query.labels,
    ...(phase === "waiting" ? { waiting: true } : { state: phase }),
  };
  const actors: Actor[] = [];
  let next = query.page ?? "";
  for (let calls = 0; calls < CALLS_MAX && actors.length < PAGE_ROWS; calls++) {
    const page = await survey.findActors(
      { ...filter, options: { pageSize: PAGE_ROWS - actors.length, pageToken: next } },
      options,
    );
    actors.push(...page.actors);
    next = page.nextPageToken;
    if (!next) break;
  }
  return { rows: actors, next };
}
