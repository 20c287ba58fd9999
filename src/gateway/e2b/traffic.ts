import type { IncomingMessage } from "node:http";
import { ConnectError } from "@connectrpc/connect";
import { LRUCache } from "lru-cache";
import { reasonOf } from "../../client/errors.js";
import { EntranceCache } from "../../client/sandbox/entrance-cache.js";
import { base64 } from "../../client/sandbox/guest-http.js";
import { type ActorPort, parsePort } from "../../model/gateway-names.js";
import { GUEST_PORT } from "../../model/guest.js";
import { present } from "../../model/refs.js";
import type { GatewayClient } from "../client.js";
import type { Exchange, Forwarder } from "../forwarder.js";
import { GatewayRefusal } from "../refusal.js";
import { type Entered, ENTRANCE_AGE_MS_MAX, type Route } from "../routes.js";
import { hostNameIn } from "../target.js";
import { parseSandboxId, sandboxIdOf, STARTED_LABEL } from "./ids.js";
import type { AccessTokens } from "./tokens.js";

// Requests to a sandbox itself: to its guest, and to its other ports.

const ID_HEADER = "e2b-sandbox-id";
const PORT_HEADER = "e2b-sandbox-port";
const GUEST_TOKEN_HEADER = "x-access-token";
const PORTS_TOKEN_HEADER = "e2b-traffic-access-token";
/** The user of E2B's commands and files, unless a call names another. */
const DEFAULT_USER = "user";
/** A route to a guest holds the sandbox's variables. One that is dropped costs one more call to the server. */
const ROUTES_MAX = 2000;

interface TrafficOptions {
  readonly client: GatewayClient;
  readonly domain: string;
  readonly forward: Forwarder["forward"];
  readonly tokens: AccessTokens;
  readonly token: string | undefined;
}

/**
 * What a request may do. `public` has shown nothing, and reaches only public ports. `token` has shown an access token
 * or a signature. So has `health`, but it wakes no sandbox.
 */
type Right = "public" | "token" | "health";

export function isForSandbox(request: IncomingMessage, domain: string): boolean {
  return (
    ID_HEADER in request.headers ||
    !!namedByHost(request, domain) ||
    /^\/files\?.*\bsignature=/.test(request.url ?? "")
  );
}

/** `PORT-ID.DOMAIN`, as `getHost` makes it. */
function namedByHost(request: IncomingMessage, domain: string): { port: string; id: string } | undefined {
  const [, port = "", id = "", rest] = /^(\d+)-([^.]+--[^.]+)\.(.*)$/.exec(hostNameIn(request)) ?? [];
  return rest === domain ? { port, id } : undefined;
}

export class SandboxTraffic {
  readonly #options: TrafficOptions;
  readonly #routes = new LRUCache<string, Route>({ max: ROUTES_MAX });

  constructor(options: TrafficOptions) {
    this.#options = options;
  }

  async serve(exchange: Exchange): Promise<void> {
    const { request } = exchange;
    const target = this.#targetOf(request);
    const right = this.#rightOf(request, target);
    const isSigned = target.port === GUEST_PORT && !(GUEST_TOKEN_HEADER in request.headers);
    const changes = {
      // It could name another user than the one that a URL was signed for.
      authorization: isSigned ? undefined : request.headers.authorization,
      [target.port === GUEST_PORT ? GUEST_TOKEN_HEADER : PORTS_TOKEN_HEADER]: undefined,
    };
    try {
      await this.#options.forward(this.#routeTo(target, right), exchange, changes);
    } catch (error) {
      throw explain(error, sandboxIdOf(target.actor), right);
    }
  }

  #targetOf(request: IncomingMessage): ActorPort {
    const { domain } = this.#options;
    const { [ID_HEADER]: headerId, [PORT_HEADER]: headerPort = GUEST_PORT } = request.headers;
    const named =
      namedByHost(request, domain) ?? (headerId && { id: String(headerId), port: String(headerPort) });
    if (!named)
      throw new GatewayRefusal(
        400,
        `a signed URL does not name its sandbox; set its host to sandbox.getHost(${GUEST_PORT})`,
      );
    const [actor, port] = [parseSandboxId(named.id), parsePort(named.port)];
    if (!actor || !port)
      throw new GatewayRefusal(400, "name a sandbox by its id, and a port from 1 to 65535");
    return { actor, port };
  }

  #rightOf({ headers, method = "", url = "" }: IncomingMessage, { actor, port }: ActorPort): Right {
    const { tokens } = this.#options;
    const id = sandboxIdOf(actor);
    if (port !== GUEST_PORT) {
      if (!(PORTS_TOKEN_HEADER in headers)) return "public";
      tokens.checkToken(id, "ports", String(headers[PORTS_TOKEN_HEADER]));
      return "token";
    }
    const parsed = new URL(`http://guest${url}`);
    // The guest routes by the path as it was sent, so that is the one to check.
    if (!(GUEST_TOKEN_HEADER in headers) && url.startsWith("/files?") && parsed.searchParams.has("signature"))
      tokens.checkSignature(id, method, parsed.searchParams);
    else tokens.checkToken(id, "guest", String(headers[GUEST_TOKEN_HEADER]));
    return url === "/health" ? "health" : "token";
  }

  #routeTo(target: ActorPort, right: Right): Route {
    const key = `e2b.${right}.${target.port}.${sandboxIdOf(target.actor)}`;
    let route = this.#routes.get(key);
    if (!route) {
      const entrances = new EntranceCache(
        (signal) => this.#enter(target, right, signal),
        ENTRANCE_AGE_MS_MAX,
      );
      this.#routes.set(key, (route = { ...target, key, entrances }));
    }
    return route;
  }

  async #enter(target: ActorPort, right: Right, signal: AbortSignal): Promise<Entered> {
    const { client, token } = this.#options;
    // No deadline, since the call is cancelled when the last request that waits for it gives up.
    const options = { signal, timeoutMs: 0 };
    if (right === "public") return client.access.enterPublicPort(target, options);
    const headers = token === undefined ? undefined : { authorization: `Bearer ${token}` };
    const request = { ...target, noWake: right === "health" };
    const { entrance, actor, env } = await client.access.enterActor(request, { ...options, headers });
    // Another actor may have taken the name of a sandbox that is gone.
    if (!(STARTED_LABEL in present(actor).labels)) throw new GatewayRefusal(502, "the sandbox is gone");
    if (target.port !== GUEST_PORT) return { entrance };
    const variables = JSON.stringify(Object.fromEntries(env.map(({ name, value }) => [name, value])));
    return { entrance, headers: { "berth-env": base64(variables), "berth-default-user": DEFAULT_USER } };
  }
}

/** To the SDK, 502 means that a sandbox is not running, and 404 that a file or a process is missing. */
function explain(error: unknown, id: string, right: Right): unknown {
  const reason = reasonOf(error);
  if (reason === "NOT_FOUND" && right === "public")
    return new GatewayRefusal(403, `sandbox ${id} does not exist, or wants the header ${PORTS_TOKEN_HEADER}`);
  if (reason === "NOT_FOUND" || reason === "WRONG_ACTOR_STATE")
    return new GatewayRefusal(502, `sandbox ${id} is not running: ${ConnectError.from(error).rawMessage}`);
  if (reason === "UNAUTHENTICATED" || reason === "PERMISSION_DENIED")
    return new GatewayRefusal(
      500,
      "the gateway's --e2b-token-file must hold the token of an editor of this atespace",
      { cause: error },
    );
  return error;
}
