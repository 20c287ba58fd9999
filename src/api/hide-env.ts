import type { DescField, DescMessage, Message } from "@bufbuild/protobuf";
import { type Actor, ActorSchema } from "../../gen/ateapi/actor_pb.js";
import { metadataOf } from "../model/refs.js";
import { mapped, type Source } from "../model/streams.js";
import { type Caller, hasRole } from "./caller.js";
import type { Call, Endpoint } from "./endpoint.js";

/** Makes an RPC send the values of an actor's variables only to an editor of its atespace. */
export function hidingEnv(endpoint: Endpoint): Endpoint {
  const { output } = endpoint.method;
  if (!holdsActor(output)) return endpoint;
  if (endpoint.kind === "unary")
    return {
      ...endpoint,
      handle: async (request: Message, call: Call) =>
        hide(output, await endpoint.handle(request, call), call.caller),
    };
  return {
    ...endpoint,
    handle: (requests: Source<Message>, call: Call) =>
      mapped(endpoint.handle(requests, call), (response) => hide(output, response, call.caller)),
  };
}

const actorFields = new Map<DescMessage, DescField[]>();

/** The fields of a message that lead to an actor, at any depth. */
function fieldsOf(schema: DescMessage): DescField[] {
  let fields = actorFields.get(schema);
  if (!fields)
    actorFields.set(schema, (fields = schema.fields.filter(({ message }) => message && holdsActor(message))));
  return fields;
}

function holdsActor(schema: DescMessage): boolean {
  return schema === ActorSchema || fieldsOf(schema).length > 0;
}

/** Copies what it changes, since records are shared with the ledger and with other watchers. */
function hide(schema: DescMessage, message: Message, caller: Caller): Message {
  if (schema === ActorSchema) return withoutValues(message as Actor, caller);
  const copy: Message & Record<string, unknown> = { ...message };
  for (const { localName, message: inner } of fieldsOf(schema)) {
    const value = copy[localName] as Message | Message[] | undefined;
    if (inner && value)
      copy[localName] = Array.isArray(value)
        ? value.map((each) => hide(inner, each, caller))
        : hide(inner, value, caller);
  }
  return copy;
}

function withoutValues(actor: Actor, caller: Caller): Actor {
  if (actor.env.length === 0 || hasRole(caller, "editor", metadataOf(actor).atespace)) return actor;
  return { ...actor, env: actor.env.map((variable) => ({ ...variable, value: "" })) };
}
