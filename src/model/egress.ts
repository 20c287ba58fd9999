import type { CredentialHeader, EgressRule } from "../../gen/ateapi/egress_pb.js";

/** The one name that a policy can have. */
export const POLICY_NAME = "default";
/** Followed by the name of a secret in the actor's atespace. */
export const SECRET_URI_PREFIX = "ate-secret://berth/secrets/";

export const RULE_KINDS = ["http", "https", "tlsPassthrough", "tcp"] as const;
export type RuleKind = (typeof RULE_KINDS)[number];

export const DEFAULT_PORTS: Partial<Record<RuleKind, number[]>> = { http: [80], https: [443] };

/** One name or wildcard on one port, and how it may be reached. A rule stands for many. */
export interface Allowance {
  readonly kind: RuleKind;
  readonly hostname: string;
  readonly port: number | "all";
  readonly headers: readonly CredentialHeader[];
}

export function allowancesOf(rule: EgressRule): Allowance[] {
  return RULE_KINDS.flatMap((kind) => {
    const { hostnames = [], ports } = rule[kind] ?? {};
    const numbers = ports?.all ? (["all"] as const) : (ports?.numbers ?? DEFAULT_PORTS[kind] ?? []);
    const headers = headersOf(rule);
    return hostnames.flatMap((hostname) => numbers.map((port) => ({ kind, hostname, port, headers })));
  });
}

/** The names of the secrets that the rules use. */
export function secretsNamedBy(rules: readonly EgressRule[]): string[] {
  const uris = rules.flatMap(headersOf).map(({ credentialUri }) => credentialUri);
  return [...new Set(uris)].map((uri) => uri.slice(SECRET_URI_PREFIX.length));
}

/** The patterns that match a lower-case name, the most exact first. */
export function patternsFor(hostname: string): string[] {
  const dot = hostname.indexOf(".");
  return [hostname, ...(dot > 0 ? [`*${hostname.slice(dot)}`] : []), "*"];
}

/** Answers which allowance holds for a destination, without going through the rules. */
export class EgressRules {
  readonly #byPattern = new Map<string, Map<Allowance["port"], Allowance>>();

  constructor(rules: readonly EgressRule[]) {
    for (const allowance of rules.flatMap(allowancesOf)) {
      const ports = this.#byPattern.get(allowance.hostname) ?? new Map<Allowance["port"], Allowance>();
      this.#byPattern.set(allowance.hostname, ports.set(allowance.port, allowance));
    }
  }

  /** An exact name beats a wildcard, and then a port number beats all ports. Undefined is a refusal. */
  match(hostname: string, port: number): Allowance | undefined {
    for (const pattern of patternsFor(hostname)) {
      const ports = this.#byPattern.get(pattern);
      const found = ports?.get(port) ?? ports?.get("all");
      if (found) return found;
    }
    return undefined;
  }

  /** The ports on which a name is allowed. With none, it is not resolved. */
  portsOf(hostname: string): Allowance["port"][] {
    return [
      ...new Set(
        patternsFor(hostname).flatMap((pattern) => [...(this.#byPattern.get(pattern)?.keys() ?? [])]),
      ),
    ];
  }
}

function headersOf({ http, https }: EgressRule): CredentialHeader[] {
  return (http ?? https)?.effects?.replaceHeaders ?? [];
}
