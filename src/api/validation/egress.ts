import { toBinary } from "@bufbuild/protobuf";
import { z } from "zod";
import { type EgressRule, EgressRuleSchema } from "../../../gen/ateapi/egress_pb.js";
import { allowancesOf, POLICY_NAME, RULE_KINDS, SECRET_URI_PREFIX } from "../../model/egress.js";
import { EGRESS_HOSTNAMES_PER_RULE_MAX } from "../../model/limits.js";
import { DNS_LABEL } from "../../model/names.js";
import { distinct, list, scopedRef } from "./common.js";

const RULES_MAX = 256;
/** The rules are stored with the actor and with its assignment. */
const RULES_BYTES_MAX = 64 * 1024;
const PORTS_MAX = 16;
const HEADERS_MAX = 16;
const SECRET_HOSTNAMES_MAX = 32;
/** Servers commonly refuse a longer header. */
const SECRET_CHARACTERS_MAX = 8192;

const NAME = /^(?=.{1,253}$)(\*|(\*\.)?([a-z\d_]([\w-]{0,61}[a-z\d])?\.)*[a-z\d]([a-z\d-]{0,61}[a-z\d])?)$/;
/** Resolvers read a name whose last label is a number as an IPv4 address. */
const ADDRESS = /(^|\.)(\d+|0x[\da-f]*)$|:/;
/** These decide where a request goes or ends, so a secret must not stand in them. */
const FRAMING_HEADERS = /^(host|connection|upgrade|content-length|transfer-encoding|te|trailer|expect)$/i;

const hostname = z.string().superRefine((name, context) => {
  if (ADDRESS.test(name)) context.addIssue("must be a name with no port, not an IP address");
  else if (!NAME.test(name) || name !== name.toLowerCase())
    context.addIssue("must be a name in lower case, such as example.com, *.example.com or *");
});

const hostnames = distinct(hostname, EGRESS_HOSTNAMES_PER_RULE_MAX);

const ports = z
  .object({
    all: z.object({}).optional(),
    numbers: list(
      z.number().min(1, "must be from 1 to 65535").max(65535, "must be from 1 to 65535"),
      PORTS_MAX,
    ),
  })
  .refine(
    ({ all, numbers }) => (all === undefined) !== (numbers.length === 0),
    "must have exactly one of all and numbers",
  );

const credentialHeader = z.object({
  header: z
    .string()
    .regex(/^[\w!#$%&'*+.^`|~-]{1,128}$/, "must be the name of a header, such as Authorization")
    .refine((name) => !FRAMING_HEADERS.test(name), "must not be a header that routes or frames the request"),
  prefix: z.string().regex(/^[ -~]{0,128}$/, "must be at most 128 printable ASCII characters"),
  credentialUri: z
    .string()
    .refine(
      (uri) => uri.startsWith(SECRET_URI_PREFIX) && DNS_LABEL.test(uri.slice(SECRET_URI_PREFIX.length)),
      `must be ${SECRET_URI_PREFIX}NAME, where NAME is a secret of the actor's atespace`,
    ),
  actorJwt: z
    .custom(
      (source) => source === undefined,
      "is not served, since Berth issues no tokens for actors; use credential_uri",
    )
    .optional(),
});

const effects = z.object({
  replaceHeaders: distinct(credentialHeader, HEADERS_MAX, ({ header }) => header.toLowerCase()),
});
const httpRule = z.object({ hostnames, ports: ports.optional(), effects: effects.optional() }).optional();
const streamRule = z.object({ hostnames, ports }).optional();

const rule = z
  .object({ http: httpRule, https: httpRule, tlsPassthrough: streamRule, tcp: streamRule })
  .refine(
    (kinds) => RULE_KINDS.filter((kind) => kinds[kind]).length === 1,
    "must have exactly one of http, https, tls_passthrough and tcp",
  );

export const egressRules = z.custom<EgressRule[]>().superRefine((rules, context) => {
  if (rules.reduce((bytes, each) => bytes + toBinary(EgressRuleSchema, each).length, 0) > RULES_BYTES_MAX) {
    context.addIssue(`must take at most ${RULES_BYTES_MAX} bytes in all`);
    return;
  }
  const issues = list(rule, RULES_MAX).safeParse(rules).error?.issues ?? [];
  for (const issue of issues) context.addIssue({ ...issue });
  if (issues.length === 0) refuseTies(rules, context);
});

export const policyName = z
  .string()
  .refine((name) => name === "" || name === POLICY_NAME, `must be ${POLICY_NAME}`);

export const secretSpec = z.object({
  metadata: scopedRef,
  hostnames: distinct(
    hostname.refine((name) => name !== "*", "must name a host or a domain: a secret cannot go to every host"),
    SECRET_HOSTNAMES_MAX,
  ),
  value: z
    .string()
    .min(1, "is required, and no answer holds it")
    .max(SECRET_CHARACTERS_MAX, `must have at most ${SECRET_CHARACTERS_MAX} characters`)
    .regex(/^[ -~]*$/, "must be one line of printable ASCII, since it goes into a header"),
});

function refuseTies(rules: readonly EgressRule[], context: z.RefinementCtx): void {
  const firstRule = new Map<string, number>();
  for (const [index, each] of rules.entries()) {
    for (const { hostname: name, port } of allowancesOf(each)) {
      const destination = port === "all" ? `${name} on all ports` : `${name}:${port}`;
      const earlier = firstRule.get(destination);
      if (earlier !== undefined) {
        context.addIssue({
          code: "custom",
          path: [index],
          message: `allows ${destination}, which rule ${earlier} does already`,
        });
        break;
      }
      firstRule.set(destination, index);
    }
  }
}
