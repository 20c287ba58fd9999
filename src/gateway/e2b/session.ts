import type { CallOptions } from "@connectrpc/connect";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { afterOtherOperations } from "../../client/after-others.js";
import { stateOf } from "../../model/actor.js";
import { DEFAULT_ATESPACE } from "../../model/names.js";
import { metadataOf } from "../../model/refs.js";
import type { GatewayClient } from "../client.js";
import type { Exchange } from "../forwarder.js";
import { GatewayRefusal } from "../refusal.js";
import { ifNotFound, notServed } from "./errors.js";
import { ID_SEPARATOR, parseSandboxId, STARTED_LABEL } from "./ids.js";
import type { AccessTokens } from "./tokens.js";

/** Room for the first pull of a large image, or the save of a large sandbox. The SDK usually gives up sooner. */
const CALL_MS_MAX = 15 * 60_000;
/** How long a call waits for another operation on the same sandbox. */
const OTHERS_MS_MAX = 60_000;

/** One REST call, and whose it is. */
export interface Session {
  readonly client: GatewayClient;
  /** For every call to the server. It carries the caller's key. */
  readonly call: CallOptions;
  readonly atespace: string;
  /** What follows `PORT-ID.` in a sandbox's address, with the gateway's port. */
  readonly domain: string;
  readonly tokens: AccessTokens;
  readonly hasCallerLeft: () => boolean;
}

export async function openSession(
  { request }: Exchange,
  {
    client,
    domain,
    tokens,
    guarded,
  }: Pick<Session, "client" | "domain" | "tokens"> & { readonly guarded: boolean },
): Promise<Session> {
  const { "x-api-key": key, host = "" } = request.headers;
  if (!/^[!-~]+$/.test(String(key))) throw new GatewayRefusal(401, "the API key must be one word of ASCII");
  const call = { timeoutMs: CALL_MS_MAX, headers: { authorization: `Bearer ${String(key)}` } };
  return {
    client,
    call,
    tokens,
    atespace: guarded ? await atespaceOfKey(client, call) : DEFAULT_ATESPACE,
    domain: domain + (/:\d+$/.exec(host)?.[0] ?? ""),
    hasCallerLeft: () => request.socket.destroyed,
  };
}

/** A key that sees several atespaces works in the default one. */
async function atespaceOfKey({ control }: GatewayClient, call: CallOptions): Promise<string> {
  const [first, second] = (await control.listAtespaces({ options: { pageSize: 2 } }, call)).atespaces;
  if (!first)
    throw new GatewayRefusal(403, "the key's atespace does not exist; make it with 'berth create atespace'");
  const { name } = metadataOf(first);
  if (name.includes(ID_SEPARATOR) && !second)
    throw notServed(`E2B's SDK in atespace ${name}`, `use one whose name has no "${ID_SEPARATOR}"`);
  return second ? DEFAULT_ATESPACE : name;
}

/** Other actors are out of reach, since the SDK gives a timeout to all that it connects to. */
export async function findSandbox({ client, call, atespace }: Session, id: string): Promise<Actor> {
  const ref = parseSandboxId(id);
  const actor =
    ref?.atespace === atespace && (await client.control.getActor({ actor: ref }, call).catch(ifNotFound));
  if (actor && STARTED_LABEL in actor.labels && stateOf(actor) !== ActorState.DELETING) return actor;
  throw new GatewayRefusal(404, `atespace ${atespace} has no sandbox ${id}`);
}

/** Makes a lifecycle call once no other operation is in its way. */
export function whenNotBusy<Result>(operate: () => Promise<Result>): Promise<Result> {
  return afterOtherOperations(operate, OTHERS_MS_MAX);
}
