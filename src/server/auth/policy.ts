import {
  type Document,
  type ErrorCode,
  isMap,
  isNode,
  isScalar,
  LineCounter,
  parseDocument,
  visit,
} from "yaml";
import { z } from "zod";
import { ANY, ROLES } from "../../api/caller.js";
import { dnsLabel, sandboxClass } from "../../api/validation/common.js";
import { DNS_LABEL, isDnsSubdomain, isLabelKey } from "../../model/names.js";
import { present } from "../../model/refs.js";
import { isLoopback } from "../../network/address.js";
import { LIMITS } from "../config.js";

/** Signatures with a public key only: whoever can check a shared secret can also sign with it. */
const ALGORITHMS = [
  "RS256",
  "RS384",
  "RS512",
  "PS256",
  "PS384",
  "PS512",
  "ES256",
  "ES384",
  "ES512",
  "EdDSA",
] as const;

/** Plainer messages for some of the YAML parser's errors. */
const SYNTAX_FAULTS: Partial<Record<ErrorCode, string>> = {
  MULTIPLE_DOCS: "a policy is one YAML document",
  NON_STRING_KEY: "a key must be plain text",
};

const text = z.string().min(1, "must not be empty");
const NOT_A_COUNT = "must be a whole number from 1 to 999999999";
const count = (fallback: number): z.ZodDefault<z.ZodType<number>> =>
  z
    .string(NOT_A_COUNT)
    .regex(/^[1-9]\d{0,8}$/, NOT_A_COUNT)
    .transform(Number)
    .default(fallback);

/** One item may be written without its brackets. */
function nonEmptyList<Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> {
  return z.preprocess(
    (value) => (typeof value === "string" ? [value] : value),
    z.array(item).min(1, "must not be empty"),
  );
}

/** Keys that are fetched in the clear could be swapped on the way. */
export function isSafeUrl(address: string): boolean {
  if (!URL.canParse(address)) return false;
  const { protocol, hostname } = new URL(address);
  return protocol === "https:" || (protocol === "http:" && isLoopback(hostname.replace(/^\[|\]$/g, "")));
}

const token = z.strictObject({
  name: dnsLabel,
  sha256: z
    .string()
    .toLowerCase()
    .regex(/^[0-9a-f]{64}$/, "must be the token's SHA-256 in hex, as berth token create writes it"),
  expires: z.iso.datetime({ offset: true, error: "must be a time such as 2030-01-31T12:00:00Z" }).optional(),
});

const issuer = z
  .strictObject({
    name: dnsLabel,
    issuer: text,
    audience: text,
    algorithms: nonEmptyList(z.enum(ALGORITHMS)).default([...ALGORITHMS]),
    jwks_uri: text.refine(isSafeUrl, "must be an https:// URL").optional(),
    jwks_file: text.optional(),
    ca_file: text.optional(),
    token_file: text.optional(),
  })
  .refine((each) => !each.jwks_uri || !each.jwks_file, {
    path: ["jwks_file"],
    error: "give jwks_uri or jwks_file, not both",
  })
  .refine((each) => each.jwks_uri ?? each.jwks_file ?? isSafeUrl(each.issuer), {
    path: ["issuer"],
    error: "must be an https:// URL for discovery; or give jwks_uri or jwks_file",
  });

const createGrant = z.strictObject({
  classes: nonEmptyList(sandboxClass([])),
  pools: nonEmptyList(z.string().refine(isDnsSubdomain, "must be a pool's name")),
  namespaces: nonEmptyList(dnsLabel).default(["default"]),
  labels: z
    .record(z.string().refine(isLabelKey, "must be a label's key"), nonEmptyList(z.string()))
    .default({}),
});

/**
 * A key with no value is an empty list. Removing a list's last entry leaves one, and if that were an error,
 * the old policy would stay in force with the revoked entry in it.
 */
function possiblyEmptyList<Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> {
  const asList = (value: unknown): unknown => (typeof value === "string" ? [value].filter(Boolean) : value);
  return z.preprocess(asList, z.array(item));
}

const subject = z
  .string()
  .regex(
    /^(token:|jwt:[a-z0-9-]+:|[a-z][a-z0-9+.-]*:\/\/)[^*]*\*?$/,
    "must be a certificate's URI, token:NAME or jwt:ISSUER:SUBJECT, with * only at the end",
  );

const binding = z
  .strictObject({
    role: z.enum(ROLES),
    subjects: possiblyEmptyList(subject),
    atespaces: possiblyEmptyList(
      z
        .string()
        .refine((name) => name === ANY || DNS_LABEL.test(name), `must be an atespace's name or "${ANY}"`),
    ).optional(),
    create: createGrant.optional(),
  })
  .refine(({ role, atespaces }) => (role === "editor" || role === "viewer") === (atespaces !== undefined), {
    path: ["atespaces"],
    error: "is required for an editor or a viewer, and for no other role",
  })
  .refine(({ role, create }) => role === "agent" || !create, {
    path: ["create"],
    error: "is for the role agent alone",
  });

const limits = z.strictObject({
  calls_per_second: count(LIMITS.callsPerSecond),
  streams_per_caller: count(LIMITS.streamsPerCaller),
  streams_per_connection: count(LIMITS.streamsPerConnection),
});

const policy = z
  .strictObject({
    tokens: possiblyEmptyList(token).default([]),
    issuers: possiblyEmptyList(issuer).default([]),
    bindings: z.array(binding).min(1, "must not be empty"),
    limits: z.preprocess((value) => (value === "" ? {} : value), limits).prefault({}),
  })
  .superRefine(({ tokens, issuers }, context) => {
    const unique = (list: string, field: string, values: string[]): void => {
      const index = values.findIndex((value, at) => values.indexOf(value) < at);
      if (index >= 0)
        context.addIssue({ code: "custom", path: [list, index, field], message: "is given twice" });
    };
    unique(
      "tokens",
      "sha256",
      tokens.map(({ sha256 }) => sha256),
    );
    unique(
      "issuers",
      "name",
      issuers.map(({ name }) => name),
    );
    unique(
      "issuers",
      "issuer",
      issuers.map((each) => each.issuer),
    );
  });

export type AccessPolicy = z.output<typeof policy>;
export type Issuer = z.output<typeof issuer>;

/** Throws the first fault, as `file:line: what`. */
export function parsePolicy(path: string, source: string): AccessPolicy {
  const lineCounter = new LineCounter();
  // Every value is read as text, so that a label such as 1.10 or a name such as 007 stays as written.
  const document = parseDocument(source, {
    lineCounter,
    prettyErrors: false,
    schema: "failsafe",
    stringKeys: true,
  });
  const fault = (offset: number, message: string): Error =>
    new Error(`${path}:${lineCounter.linePos(offset).line}: ${message}`);
  visit(document, {
    Alias(_, alias) {
      if (!alias.resolve(document))
        throw fault(alias.range?.[0] ?? 0, 'a value that starts with * must be in quotes, as in "*"');
    },
  });
  const [syntax] = document.errors;
  if (syntax) throw fault(syntax.pos[0], SYNTAX_FAULTS[syntax.code] ?? syntax.message);

  let value: unknown;
  try {
    value = document.toJS();
  } catch (error) {
    throw fault(0, (error as Error).message);
  }
  const result = policy.safeParse(value ?? {}, {
    error: ({ input }) => (input === undefined ? "is required" : undefined),
  });
  if (result.success) return result.data;

  // A misspelt key also shows as a missing one, and is the better thing to name.
  const issue = present(
    result.error.issues.find(({ code }) => code === "unrecognized_keys") ?? result.error.issues[0],
  );
  const unknown = issue.code === "unrecognized_keys";
  const steps = unknown ? [...issue.path, ...issue.keys.slice(0, 1)] : issue.path;
  throw fault(
    offsetOf(document, steps),
    `${z.core.toDotPath(steps) || "the policy"}: ${unknown ? "unknown key" : issue.message}`,
  );
}

/** Where a path is written in the file or, if its end is missing, the deepest part of it that is there. */
function offsetOf(document: Document, steps: PropertyKey[]): number {
  const nodes = steps.map((step, depth) => {
    const parent: unknown = document.getIn(steps.slice(0, depth), true);
    return isMap(parent)
      ? parent.items.find(({ key }) => isScalar(key) && key.value === step)?.key
      : document.getIn(steps.slice(0, depth + 1), true);
  });
  return nodes.findLast(isNode)?.range?.[0] ?? 0;
}

export function bindingsOf({ bindings }: AccessPolicy, subject: string): AccessPolicy["bindings"] {
  const matches = (pattern: string): boolean =>
    pattern.endsWith("*") ? subject.startsWith(pattern.slice(0, -1)) : subject === pattern;
  return bindings.filter(({ subjects }) => subjects.some(matches));
}
