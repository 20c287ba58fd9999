import type { CredentialHeader } from "../../../gen/ateapi/egress_pb.js";
import type { Egress } from "../../../gen/berth/v1/agent_pb.js";
import {
  type Allowance,
  EgressRules,
  patternsFor,
  type RuleKind,
  SECRET_URI_PREFIX,
} from "../../model/egress.js";
import { hostnameIn } from "./hostname.js";
import { type Destination, Refused } from "./refusal.js";

/** What one sandbox may do, by the rules that the server sent last. */
export class Policy {
  readonly allowsAny: boolean;
  readonly #rules: EgressRules;
  readonly #secrets: Egress["secrets"];

  constructor({ rules = [], secrets = [] }: Partial<Egress> = {}) {
    this.allowsAny = rules.length > 0;
    this.#rules = new EgressRules(rules);
    this.#secrets = secrets;
  }

  resolves(hostname: string): boolean {
    return this.#rules.portsOf(hostname).length > 0;
  }

  /** `kind` is the kind of rule that the connection is being carried under, if it has got that far. */
  judge(destination: Destination, kind?: RuleKind): Allowance | Refused {
    const { hostname, port } = destination;
    if (hostnameIn(hostname) !== hostname)
      return new Refused(destination, "only names are carried, and not addresses");
    const allowance = this.#rules.match(hostname, port);
    if (!allowance) return new Refused(destination, "no rule allows it");
    if (kind && allowance.kind !== kind)
      return new Refused(destination, `it is allowed as ${allowance.kind}, and was asked for as ${kind}`);
    return allowance;
  }

  /** The value that a header gets. `destination` must be the host that is really dialled. Throws `Refused`. */
  credential({ prefix, credentialUri }: CredentialHeader, destination: Destination): string {
    const name = credentialUri.slice(SECRET_URI_PREFIX.length);
    const secret = this.#secrets.find((each) => each.credentialUri === credentialUri);
    if (!secret?.value) throw new Refused(destination, secret?.error || `secret ${name} is missing`, 502);
    if (!patternsFor(destination.hostname).some((pattern) => secret.hostnames.includes(pattern)))
      throw new Refused(destination, `secret ${name} may not be sent to that host`);
    return prefix + secret.value;
  }
}
