import type { Exchange, Forwarder } from "../forwarder.js";
import type { GatewayClient } from "../client.js";
import { GatewayRefusal, lacksPolicy } from "../refusal.js";
import type { RouteRules } from "../routes.js";
import { hostNameIn, isFromAnotherSite, isOwnName } from "../target.js";
import { serveRest } from "./rest.js";
import { openSession } from "./session.js";
import { AccessTokens } from "./tokens.js";
import { isForSandbox, SandboxTraffic } from "./traffic.js";

// Translates E2B's API into Berth's. A sandbox is an actor, a snapshot is a tag, and the server makes every decision.

interface AdapterOptions extends RouteRules {
  readonly client: GatewayClient;
  readonly domain: string;
  readonly forward: Forwarder["forward"];
  readonly token: string | undefined;
}

/** Gives a function that serves a request of E2B's SDK, and returns undefined for any other. */
export function e2bAdapter(options: AdapterOptions): (exchange: Exchange) => Promise<void> | undefined {
  const { client, domain, token, needsPolicy } = options;
  const tokens = new AccessTokens(token);
  const traffic = new SandboxTraffic({ ...options, tokens });

  async function hasPolicy(): Promise<boolean> {
    const found = await options.hasPolicy();
    if (!found && needsPolicy) throw lacksPolicy();
    if (found && token === undefined)
      throw new GatewayRefusal(
        501,
        "the server has a policy, so this gateway needs --e2b-token-file to serve E2B's SDK",
      );
    return found;
  }

  async function serveApi(exchange: Exchange): Promise<void> {
    const { request } = exchange;
    const guarded = await hasPolicy();
    // A page that has pointed its own name at the gateway can send any header.
    const isOwn = isOwnName(hostNameIn(request), domain) || hostNameIn(request) === `api.${domain}`;
    if (!guarded && (!isOwn || isFromAnotherSite(request)))
      throw new GatewayRefusal(
        403,
        `the server has no policy, so no web page may call it, and the Host header must be an IP address, localhost or ${domain}`,
      );
    await serveRest(exchange, () => openSession(exchange, { client, domain, tokens, guarded }));
  }

  return (exchange) => {
    if (isForSandbox(exchange.request, domain)) return hasPolicy().then(() => traffic.serve(exchange));
    return "x-api-key" in exchange.request.headers ? serveApi(exchange) : undefined;
  };
}
