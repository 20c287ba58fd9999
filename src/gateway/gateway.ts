import { ACTOR_HEADER, DEFAULT_DOMAIN, PORT_HEADER } from "../model/gateway-names.js";
import { WAKE_MS_DEFAULT } from "../model/limits.js";
import { messageOf } from "../model/text.js";
import { isLoopback, parseAddress } from "../network/address.js";
import { isTracing } from "../tracing/tracing.js";
import type { GatewayClient } from "./client.js";
import { e2bAdapter } from "./e2b/adapter.js";
import { type Exchange, Forwarder } from "./forwarder.js";
import { type GatewayTls, listenForCallers } from "./listener.js";
import { Parking } from "./parking.js";
import { policyCheck } from "./policy-check.js";
import { GatewayRefusal, refusalOf, sendRefusal } from "./refusal.js";
import { Routes } from "./routes.js";
import { targetOf } from "./target.js";
import { tracedRequest } from "./traced-request.js";

/** A fault that fails every request is logged this often. */
const WARNING_INTERVAL_MS = 1000;

export interface GatewayOptions {
  /** It must have no certificate or token of its own, or callers with no credential would be given that one. */
  readonly client: GatewayClient;
  /** HOST:PORT. Port 0 takes a free one. */
  readonly listen: string;
  /** Actors' host names lie directly under it: `localhost` by default. */
  readonly domain?: string;
  readonly tls?: GatewayTls;
  /** Allows an address other than loopback without TLS and a policy. */
  readonly insecure?: boolean;
  /** Whether the server has a policy, if that is known. Otherwise the gateway asks it. */
  readonly hasPolicy?: boolean;
  /** How long a request may wait for its actor. */
  readonly wakeTimeoutMs?: number;
  /**
   * The secret from which the access tokens of E2B's sandboxes are made. The default is a random one. With a policy it
   * must be an editor's token, which the gateway shows the server for those who hold an access token.
   */
  readonly e2bToken?: string;
  readonly log?: { warn(message: string): void };
}

export interface RunningGateway {
  /** As HOST:PORT. */
  readonly address: string;
  /** Gives the requests in flight a few seconds, and closes every connection. The client stays open. */
  stop(): Promise<void>;
}

/** Starts a gateway, which carries HTTP to the ports of actors and wakes them for it. */
export async function startGateway(options: GatewayOptions): Promise<RunningGateway> {
  const { client, listen, tls, log, domain = DEFAULT_DOMAIN, hasPolicy: known } = options;
  const hasPolicy = known === undefined ? policyCheck(client) : () => Promise.resolve(known);
  const needsPolicy = !options.insecure && !isLoopback(parseAddress(listen).host);
  // A server that cannot be reached yet is checked before the first caller is let in.
  if (needsPolicy && (!tls || !(await hasPolicy().catch(() => true)))) {
    throw new Error(
      `${listen} is not a loopback address, so the gateway needs --tls-cert, --tls-key and a server with --policy; or listen on 127.0.0.1, or trust the whole network with --insecure (BERTH_INSECURE=1)`,
    );
  }
  const routes = new Routes({ client, hasPolicy, needsPolicy });
  const forwarder = new Forwarder(new Parking(options.wakeTimeoutMs ?? WAKE_MS_DEFAULT));
  const forward: Forwarder["forward"] = (route, exchange, changes) =>
    isTracing()
      ? tracedRequest(route, exchange, () => forwarder.forward(route, exchange, changes))
      : forwarder.forward(route, exchange, changes);
  const e2b = e2bAdapter({ client, hasPolicy, needsPolicy, domain, forward, token: options.e2bToken });
  let warnedMs = -Infinity;

  async function serve(exchange: Exchange): Promise<void> {
    const { request, response } = exchange;
    if (!request.url?.startsWith("/") || !request.headers.host)
      throw new GatewayRefusal(400, "send a path and a Host header, as to a web server");
    const target = targetOf(request, domain);
    if (target) return forward(routes.to(target), exchange);
    const served = e2b(exchange);
    if (served) return served.catch((error: unknown) => refuse(exchange, refusalOf(error), true));
    if (request.url === "/healthz") return void response.end("ok\n");
    throw new GatewayRefusal(
      404,
      `name an actor with the host name PORT--ACTOR--ATESPACE.${domain}, or with the headers ${ACTOR_HEADER}: ATESPACE/ACTOR and ${PORT_HEADER}: PORT`,
    );
  }

  function refuse({ request, response }: Exchange, refusal: GatewayRefusal, asJson = false): void {
    if (request.socket.destroyed) return;
    sendRefusal(response, refusal, asJson);
    if (refusal.cause === undefined || performance.now() - warnedMs < WARNING_INTERVAL_MS) return;
    warnedMs = performance.now();
    log?.warn(`a request through the gateway failed: ${messageOf(refusal.cause)}`);
  }

  const listener = await listenForCallers(listen, tls, (exchange) => {
    serve(exchange).catch((error: unknown) => refuse(exchange, refusalOf(error)));
  });
  return { address: listener.address, stop: () => listener.close().then(() => forwarder.close()) };
}
