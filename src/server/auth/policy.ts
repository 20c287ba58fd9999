import { z } from "zod";
import { ANY, ROLES } from "../../api/caller.js";
import { dnsLabel, sandboxClass } from "../../api/validation/common.js";
import { DNS_LABEL, isDnsSubdomain, isLabelKey, isLabelValue } from "../../model/names.js";
import { present } from "../../model/refs.js";
import { strictTime } from "../../model/text.js";
import { parseYaml } from "../../model/yaml/parse.js";
import { Null, YamlFault, type YamlValue } from "../../model/yaml/value.js";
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

/** Several subjects that are written without a list are read as one text, which would match nobody. */
const SEVERAL_SUBJECTS = /^token:.*[\s,;]|[\s,;](token:|jwt:|[a-z][a-z0-9+.-]{0,31}:\/\/)/;

const text = z.string().min(1, "must not be empty");
const NOT_A_COUNT = "must be a whole number from 1 to 999999999";
const count = (fallback: number): z.ZodDefault<z.ZodType<number>> =>
  z
    .string(NOT_A_COUNT)
    .regex(/^[1-9]\d{0,8}$/, NOT_A_COUNT)
    .transform(Number)
    .default(fallback);

function missingAsRequired({ input }: { input?: unknown }): string | undefined {
  return input === undefined ? "is required" : undefined;
}

/** Stops at the first bad item. Only one fault is reported, and a long list of them would fill the heap. */
function listOf<Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> {
  return z.array(z.unknown()).transform((written, context) => {
    const items: z.output<Item>[] = [];
    for (const [index, each] of written.entries()) {
      const { success, data, error } = item.safeParse(each, { error: missingAsRequired });
      if (success) items.push(data);
      else {
        for (const issue of error.issues) context.addIssue({ ...issue, path: [index, ...issue.path] });
        return z.NEVER;
      }
    }
    return items;
  });
}

/** One item may be written without its brackets. */
function nonEmptyList<Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> {
  return z.preprocess(
    (value) => (typeof value === "string" ? [value] : value),
    listOf(item).refine((items) => items.length > 0, "must not be empty"),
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
  expires: z
    .string()
    .transform(strictTime)
    .pipe(z.iso.datetime({ offset: true, error: "must be a time such as 2030-01-31T12:00:00Z" }))
    .optional(),
});

const issuer = z
  .strictObject({
    name: dnsLabel,
    issuer: text,
    audience: text.refine((name) => !/,\s/.test(name), "must be one audience"),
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

const labelValue = z
  .string()
  .refine(
    (value) => value === ANY || isLabelValue(value),
    `must be a label's value or "${ANY}"; write several as [a, b]`,
  );

const createGrant = z.strictObject({
  classes: nonEmptyList(sandboxClass([])),
  pools: nonEmptyList(z.string().refine(isDnsSubdomain, "must be a pool's name")),
  namespaces: nonEmptyList(dnsLabel).default(["default"]),
  labels: z
    .record(z.string().refine(isLabelKey, "must be a label's key"), nonEmptyList(labelValue))
    .default({}),
});

/**
 * A key with no value is an empty list. Removing a list's last entry leaves one, and if that were an error,
 * the old policy would stay in force with the revoked entry in it.
 */
function possiblyEmptyList<Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> {
  const asList = (value: unknown): unknown => (typeof value === "string" ? [value].filter(Boolean) : value);
  return z.preprocess(asList, listOf(item));
}

const subject = z
  .string()
  .refine(
    (written) => !SEVERAL_SUBJECTS.test(written),
    "must be one subject; write several as [token:a, token:b]",
  )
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
    bindings: listOf(binding).refine((items) => items.length > 0, "must not be empty"),
    limits: z.preprocess((value) => (value === "" ? {} : value), limits).prefault({}),
  })
  .superRefine(({ tokens, issuers }, context) => {
    const unique = (list: string, field: string, values: string[]): void => {
      const seen = new Set<string>();
      const index = values.findIndex((value) => {
        const repeated = seen.has(value);
        seen.add(value);
        return repeated;
      });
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
  try {
    return readPolicy(source);
  } catch (error) {
    throw error instanceof YamlFault ? new Error(`${path}:${error.line}: ${error.message}`) : error;
  }
}

function readPolicy(source: string): AccessPolicy {
  const [document, second] = parseYaml(source);
  if (second) throw new YamlFault(second.lineOf([]), "a policy is one YAML document");
  const result = policy.safeParse(document ? toPlain(document.value) : {}, { error: missingAsRequired });
  if (result.success) return result.data;

  // A misspelt key also shows as a missing one, and is the better thing to name.
  const issue = present(
    result.error.issues.find(({ code }) => code === "unrecognized_keys") ?? result.error.issues[0],
  );
  const unknown = issue.code === "unrecognized_keys";
  const steps = unknown ? [...issue.path, ...issue.keys.slice(0, 1)] : issue.path;
  throw new YamlFault(
    document?.lineOf(steps.filter((step) => typeof step !== "symbol")) ?? 1,
    `${z.core.toDotPath(steps) || "the policy"}: ${unknown ? "unknown key" : issue.message}`,
  );
}

/** Every value is text, so that a name such as `null` stays as written. */
function toPlain(value: YamlValue): unknown {
  if (value instanceof Null) return value.text;
  if (typeof value === "string") return value;
  if (Array.isArray(value)) return value.map(toPlain);
  return Object.fromEntries(Array.from(value, ([key, item]) => [key, toPlain(item)]));
}

export function bindingsOf({ bindings }: AccessPolicy, subject: string): AccessPolicy["bindings"] {
  const matches = (pattern: string): boolean =>
    pattern.endsWith("*") ? subject.startsWith(pattern.slice(0, -1)) : subject === pattern;
  return bindings.filter(({ subjects }) => subjects.some(matches));
}
