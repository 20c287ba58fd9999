import { isIP } from "node:net";
import type { Address } from "../../network/address.js";
import { hostnameIn } from "./hostname.js";

// The CLI loads this file to check its flags, so it imports nothing that carries traffic.

/** What a worker's operator says about its sandboxes' outbound network. */
export interface EgressOptions {
  /** Each is `NAME:PORT=IP:PORT`, and is dialled in place of that name. The actor's rules still apply. */
  readonly egressRoutes?: readonly string[];
  /** Addresses and CIDR ranges that names may resolve to, although they are not public. */
  readonly egressPrivateRanges?: readonly string[];
}

/** Gives `NAME:PORT`, and the address that stands for it. */
export function parseRoute(text: string): [string, Address] {
  const [, name = "", from, ipv6, ipv4, to] = /^([^:]+):(\d+)=(?:\[(.+)\]|([\d.]+)):(\d+)$/.exec(text) ?? [];
  const [hostname, host] = [hostnameIn(name), ipv6 ?? ipv4 ?? ""];
  if (!hostname || !isIP(host) || ![from, to].every((port) => Number(port) >= 1 && Number(port) <= 65535))
    throw new Error("a route is NAME:PORT=IP:PORT, such as pypi.org:443=10.0.0.5:8443");
  return [`${hostname}:${Number(from)}`, { host, port: Number(to) }];
}

export function checkRange(text: string): string {
  const [, network = "", bits = "0"] = /^([\da-f.:]+)(?:\/(\d+))?$/i.exec(text) ?? [];
  if (isIP(network) && Number(bits) <= (isIP(network) === 4 ? 32 : 128)) return text;
  throw new Error("a range is an IP address, with or without a prefix length, such as 10.1.0.0/16");
}
