import { create } from "@bufbuild/protobuf";
import { type CredentialHeader, type EgressRule, EgressRuleSchema } from "../../gen/ateapi/egress_pb.js";
import { type Allowance, allowancesOf, type RuleKind } from "./egress.js";
import { EGRESS_HOSTNAMES_PER_RULE_MAX } from "./limits.js";

/** A name or wildcard as a user gives it. With no port it means the web's two. */
export interface Destination {
  readonly hostname: string;
  readonly port?: Allowance["port"];
}

const WEB_PORTS = [80, 443];

/** The web's ports are judged by Host and server name, and any other by the name that was looked up. A secret needs HTTPS. */
export function allowancesFor(
  { hostname, port }: Destination,
  headers: readonly CredentialHeader[] = [],
): Allowance[] {
  if (headers.length > 0) return [{ kind: "https", hostname, port: port ?? 443, headers }];
  const kindOf = (each: Allowance["port"]): RuleKind =>
    each === 80 ? "http" : each === 443 ? "tlsPassthrough" : "tcp";
  return (port === undefined ? WEB_PORTS : [port]).map((each) => ({
    kind: kindOf(each),
    hostname,
    port: each,
    headers,
  }));
}

/** Every name, on every port. */
export function everyName(): EgressRule[] {
  return toRules(allowancesFor({ hostname: "*", port: "all" }));
}

/** An added allowance replaces one for the same name and port, but keeps that one's secrets for other headers. */
export function withAllowances(rules: readonly EgressRule[], added: readonly Allowance[]): EgressRule[] {
  const all = new Map<string, Allowance>();
  for (const each of [...rules.flatMap(allowancesOf), ...added]) {
    const key = `${each.hostname}:${each.port}`;
    const earlier = all.get(key);
    const replaced = each.headers.map(({ header }) => header.toLowerCase());
    const kept = earlier?.headers.filter(({ header }) => !replaced.includes(header.toLowerCase())) ?? [];
    // Secrets need a kind of rule that reads the requests.
    const kind = earlier && kept.length > 0 && replaced.length === 0 ? earlier.kind : each.kind;
    all.set(key, { ...each, kind, headers: [...kept, ...each.headers] });
  }
  return toRules([...all.values()]);
}

/** A destination with no port is removed on every port. */
export function withoutDestinations(
  rules: readonly EgressRule[],
  removed: readonly Destination[],
): EgressRule[] {
  const isRemoved = ({ hostname, port }: Allowance): boolean =>
    removed.some((each) => each.hostname === hostname && (each.port ?? port) === port);
  return toRules(rules.flatMap(allowancesOf).filter((each) => !isRemoved(each)));
}

/** Gathers the names that are allowed in the same way on the same port into one rule. */
function toRules(allowances: readonly Allowance[]): EgressRule[] {
  const groups: { first: Allowance; hostnames: string[] }[] = [];
  const open = new Map<string, string[]>();
  for (const allowance of allowances) {
    const key = JSON.stringify([allowance.kind, allowance.port, allowance.headers]);
    let hostnames = open.get(key);
    if (!hostnames || hostnames.length === EGRESS_HOSTNAMES_PER_RULE_MAX) {
      open.set(key, (hostnames = []));
      groups.push({ first: allowance, hostnames });
    }
    hostnames.push(allowance.hostname);
  }
  return groups.map(({ first: { kind, port, headers }, hostnames }) => {
    const ports = port === "all" ? { all: {} } : { numbers: [port] };
    const effects = headers.length > 0 ? { replaceHeaders: [...headers] } : undefined;
    return create(EgressRuleSchema, { [kind]: { hostnames, ports, effects } });
  });
}
