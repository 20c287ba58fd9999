import type { IncomingMessage } from "node:http";
import { isIP } from "node:net";
import {
  ACTOR_HEADER,
  type ActorPort,
  DEFAULT_PORT,
  parseHostName,
  parsePort,
  PORT_HEADER,
} from "../model/gateway-names.js";
import { GUEST_PORT } from "../model/guest.js";
import { DNS_LABEL } from "../model/names.js";
import { credentialOf } from "./headers.js";
import { GatewayRefusal } from "./refusal.js";

/** Where a request wants to go, and on whose authority. */
export interface Target extends ActorPort {
  /** The caller's Authorization header, if that is meant for Berth. */
  readonly credential: string | undefined;
  /** Why a web page may have made the request. With no policy, it then reaches only a public port. */
  readonly suspicion: string | undefined;
}

/** Undefined if the request names no actor. */
export function targetOf(request: IncomingMessage, domain: string): Target | undefined {
  const { headers } = request;
  const hostName = hostNameIn(request);
  const byHost = parseHostName(hostName, domain);
  const byHeaders = namedByHeaders(request);
  // Otherwise one actor's page could call every other actor from its own origin.
  if (byHost && (byHeaders || PORT_HEADER in headers))
    throw new GatewayRefusal(400, `name the actor and its port by host name or by headers, not by both`);
  const named = byHost ?? byHeaders;
  if (!named) return undefined;
  const credential = credentialOf(request);
  const toGuest = named.port === GUEST_PORT;
  let suspicion: string | undefined;
  if (byHeaders && !isOwnName(hostName, domain))
    // A page that has pointed its own name at the gateway can send any header.
    suspicion = `the Host header is not an IP address, localhost or ${domain}`;
  else if (isFromAnotherSite(request) || (toGuest && (headers.origin ?? headers["sec-fetch-site"])))
    suspicion = "the request comes from a web page";
  else if (byHost && toGuest && credential === undefined)
    // Over plain HTTP, a browser's GET may have nothing to tell it by, but it cannot have this header.
    suspicion = "a request to the guest by host name needs a bearer token, though any will do";
  return { ...named, credential, suspicion };
}

/** In lower case, and without the port. */
export function hostNameIn({ headers }: IncomingMessage): string {
  return (headers.host ?? "").replace(/\.?(:\d+)?$/, "").toLowerCase();
}

function namedByHeaders({ headers }: IncomingMessage): ActorPort | undefined {
  if (headers[ACTOR_HEADER] === undefined) return undefined;
  const [atespace = "", name = "", ...more] = String(headers[ACTOR_HEADER]).split("/");
  if (!DNS_LABEL.test(atespace) || !DNS_LABEL.test(name) || more.length > 0)
    throw new GatewayRefusal(400, `${ACTOR_HEADER} must be ATESPACE/ACTOR, such as default/a1`);
  const port = parsePort(String(headers[PORT_HEADER] ?? DEFAULT_PORT));
  if (port === undefined) throw new GatewayRefusal(400, `${PORT_HEADER} must be a port from 1 to 65535`);
  return { actor: { atespace, name }, port };
}

export function isOwnName(hostName: string, domain: string): boolean {
  return hostName === "localhost" || hostName === domain || isIP(hostName.replace(/^\[|\]$/g, "")) !== 0;
}

/** Following a link does not count, since the page that had the link cannot read the answer. */
export function isFromAnotherSite({ method, headers }: IncomingMessage): boolean {
  const { origin, host = "", "sec-fetch-site": site = "none" } = headers;
  if (origin !== undefined) return origin !== `http://${host}` && origin !== `https://${host}`;
  const followsLink = method === "GET" && headers["sec-fetch-dest"] === "document";
  return site !== "none" && site !== "same-origin" && !followsLink;
}
