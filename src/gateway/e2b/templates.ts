import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import { DNS_LABEL } from "../../model/names.js";
import type { Ref } from "../../model/refs.js";
import { GatewayRefusal } from "../refusal.js";
import { ifNotFound } from "./errors.js";
import type { Session } from "./session.js";

/** What a new sandbox starts from. */
export interface Origin {
  readonly template: ActorTemplate;
  readonly tag?: Ref;
}

/** To the SDK, a snapshot is a template too. */
export async function findOrigin(session: Session, name: string): Promise<Origin> {
  const { client, call, atespace } = session;
  const ref = { atespace, name };
  if (DNS_LABEL.test(name)) {
    const template = await findTemplate(session, name);
    if (template) return { template };
    const actorTemplate = (await client.control.getTag({ tag: ref }, call).catch(ifNotFound))?.status
      ?.actorTemplate;
    if (actorTemplate) return { template: await templateOf(session, { actorTemplate }), tag: ref };
  }
  throw new GatewayRefusal(
    404,
    `atespace ${atespace} has no template or snapshot '${name}'; make one with 'berth create template NAME --sandbox-class gvisor --image IMAGE --interactive'`,
  );
}

export function findTemplate(
  { client, call, atespace }: Session,
  name: string,
): Promise<ActorTemplate | undefined> {
  return client.control.getActorTemplate({ actorTemplate: { atespace, name } }, call).catch(ifNotFound);
}

export function templateOf(
  { client, call }: Session,
  { actorTemplate }: Pick<Actor, "actorTemplate">,
): Promise<ActorTemplate> {
  return client.control.getActorTemplate({ actorTemplate }, call);
}
