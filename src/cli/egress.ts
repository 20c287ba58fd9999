import { InvalidArgumentError } from "commander";
import type { EgressRule } from "../../gen/ateapi/egress_pb.js";
import { allowancesOf, type RuleKind, SECRET_URI_PREFIX } from "../model/egress.js";
import type { Destination } from "../model/egress-edits.js";
import { portNumber } from "./actor-settings.js";

const KIND_NAMES: Record<RuleKind, string> = {
  http: "http",
  https: "https",
  tlsPassthrough: "tls",
  tcp: "tcp",
};

export const ALLOWANCE_TITLES = ["HOST", "PORT", "AS", "SECRETS"];

/** Collects `HOST`, `HOST:PORT` or `HOST:*`, repeated or separated by commas. The server judges the name. */
export function addDestinations(text: string, earlier: Destination[] = []): Destination[] {
  const destinations = text.split(",").map((each): Destination => {
    const [, name, port] = /^([^\s:/]+?)\.?(?::([^:/]+))?$/.exec(each.trim()) ?? [];
    if (!name)
      throw new InvalidArgumentError(
        "Write HOST or HOST:PORT, with no scheme or path, such as pypi.org or github.com:22.",
      );
    return {
      hostname: name.toLowerCase(),
      port: port === "*" ? "all" : port === undefined ? undefined : portNumber(port),
    };
  });
  return [...earlier, ...destinations];
}

export function allowanceRows(rules: readonly EgressRule[]): string[][] {
  return rules
    .flatMap(allowancesOf)
    .map(({ hostname, port, kind, headers }) => [
      hostname,
      String(port),
      KIND_NAMES[kind],
      headers
        .map(({ header, credentialUri }) => `${header}=${credentialUri.slice(SECRET_URI_PREFIX.length)}`)
        .join(",") || "-",
    ]);
}
