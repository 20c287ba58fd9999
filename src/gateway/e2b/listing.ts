import type { z } from "zod";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import { listPages } from "../../client/pages.js";
import { stateOf } from "../../model/actor.js";
import { pathOf, present } from "../../model/refs.js";
import { STARTED_LABEL } from "./ids.js";
import { sandboxStateOf, startedMsOf, summaryOf, templateIdOf } from "./info.js";
import { Page, pageByTime } from "./page.js";
import type { sandboxesRequest } from "./requests.js";
import type { Session } from "./session.js";
import { templateOf } from "./templates.js";

export async function listSandboxes(
  session: Session,
  request: z.output<typeof sandboxesRequest>,
): Promise<Page<object>> {
  const { client, call, atespace } = session;
  const { metadata, state, template, startedAfter } = request;
  const matches = (actor: Actor): boolean =>
    stateOf(actor) !== ActorState.DELETING &&
    metadata.every(([key = "", value]) => actor.annotations[key] === value) &&
    (state.length === 0 || state.includes(sandboxStateOf(actor))) &&
    (template === undefined || templateIdOf(actor) === template) &&
    startedMsOf(actor) >= (startedAfter?.getTime() ?? 0);
  async function* batches(): AsyncGenerator<Actor[]> {
    for await (const { actors } of listPages(
      client.control.listActors,
      { atespace, labelSelector: STARTED_LABEL },
      call,
    ))
      yield actors.filter(matches);
  }
  const { items, nextToken } = await pageByTime(batches(), startedMsOf, request);

  const templates = new Map<string, ActorTemplate>();
  const summaries = [];
  for (const actor of items) {
    const path = pathOf(present(actor.actorTemplate));
    const found = templates.get(path) ?? (await templateOf(session, actor));
    templates.set(path, found);
    summaries.push(summaryOf(actor, found));
  }
  return new Page(summaries, nextToken);
}
