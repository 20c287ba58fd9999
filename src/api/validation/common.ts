import type { DescEnum } from "@bufbuild/protobuf";
import { z } from "zod";
import { parseSelector, SELECTOR_SYNTAX } from "../../model/labels.js";
import { LABELS_MAX, LIFETIME_SECONDS_MAX } from "../../model/limits.js";
import { DNS_LABEL, isDnsSubdomain, isLabelKey, isLabelValue } from "../../model/names.js";
import { isWhole, parseQuantity, QUANTITY_CHARACTERS_MAX } from "../../model/quantity.js";
import { UNKNOWN_CLASS } from "../../model/sandbox-class.js";
import { isNamedResource } from "../../model/size.js";

const SELECTOR_LABELS_MAX = 10;
const SELECTOR_CHARACTERS_MAX = 4096;
/** Enough of a bad map key to recognise it in an error. */
const KEY_ECHO_CHARACTERS_MAX = 80;
/** Finding a fault is costly, and an error has room for a few dozen. A list is not checked past this many. */
const LIST_FAULTS_MAX = 100;

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

/** Makes the required and the optional form of a kind of text. */
function textKind(test: (text: string) => boolean, rule: string): [z.ZodString, z.ZodString] {
  return [
    z.string().refine(test, { error: ({ input }) => (input === "" ? "is required" : rule) }),
    z.string().refine((text) => text === "" || test(text), rule),
  ];
}

export const [dnsLabel, optionalDnsLabel] = textKind(
  (text) => DNS_LABEL.test(text),
  "must be a DNS label: at most 63 lower-case letters, digits and inner hyphens",
);
export const [, optionalSubdomain] = textKind(
  isDnsSubdomain,
  "must be a DNS subdomain: at most 253 lower-case letters, digits, inner hyphens and dots",
);
export const [uid, optionalUid] = textKind((text) => UUID.test(text), "must be a lower-case UUID");
export const [quantity, optionalQuantity] = textKind(
  (text) => (parseQuantity(text) ?? 0n) > 0n,
  `must be a quantity such as 500m, 1.5 or 2Gi: above zero, no finer than 1n, below 8Ei, in at most ${QUANTITY_CHARACTERS_MAX} characters`,
);

/** Counts code points, as people would, but only where UTF-16's own count is over. */
export function text(charactersMax: number): z.ZodString {
  const fits = (value: string): boolean =>
    value.length <= charactersMax ||
    (value.length <= 2 * charactersMax && Array.from(value).length <= charactersMax);
  return z.string().refine(fits, `must have at most ${charactersMax} characters`);
}

export function requiredText(charactersMax: number): z.ZodString {
  return text(charactersMax).min(1, "is required");
}

/** The length is checked before the items, so that a huge list costs one error and not a million. */
export function list<Item extends z.ZodType>(item: Item, itemsMax: number): z.ZodType<z.output<Item>[]> {
  return z.custom<z.output<Item>[]>().superRefine((items, context) => {
    if (items.length > itemsMax) {
      context.addIssue(`must have at most ${itemsMax} items`);
      return;
    }
    for (const [index, each] of items.entries()) {
      for (const issue of item.safeParse(each).error?.issues ?? [])
        context.addIssue({ ...issue, path: [index, ...issue.path] });
      if (context.issues.length >= LIST_FAULTS_MAX) return;
    }
  });
}

/** A list whose items differ in one field. */
export function uniqueList<Field extends string, Item extends z.ZodType<Record<Field, string>>>(
  item: Item,
  itemsMax: number,
  field: Field,
): z.ZodType<z.output<Item>[]> {
  return list(item, itemsMax).superRefine((items, context) => {
    const values = items.slice(0, itemsMax).map((each) => each[field]);
    values.forEach((value, index) => {
      if (value && values.indexOf(value) < index)
        context.addIssue({ code: "custom", path: [index, field], message: "must be unique" });
    });
  });
}

/** A list of 1 to `most` items, no two of which have the same key. */
export function distinct<Item extends z.ZodType>(
  item: Item,
  most: number,
  keyOf: (each: z.output<Item>) => unknown = (each) => each,
): z.ZodType<z.output<Item>[]> {
  return list(item, most)
    .refine((items) => items.length > 0, "must not be empty")
    .refine((items) => new Set(items.map(keyOf)).size === items.length, "must not hold the same one twice");
}

export function knownValue(schema: DescEnum): z.ZodNumber {
  return z.number().refine((value) => value in schema.value, `must be a value of ${schema.name}`);
}

export function sandboxClass(allowed: readonly string[]): z.ZodString {
  return dnsLabel
    .refine((name) => name !== UNKNOWN_CLASS, `must not be "${UNKNOWN_CLASS}", which stands for no class`)
    .refine(
      (name) => name === "" || allowed.length === 0 || allowed.includes(name),
      `must be one that the server's --sandbox-classes allows: ${allowed.join(", ")}`,
    );
}

function labelMap(labelsMax: number): z.ZodType<Record<string, string>> {
  return z.custom<Record<string, string>>().superRefine((labels, context) => {
    const entries = Object.entries(labels);
    if (entries.length > labelsMax) context.addIssue(`must have at most ${labelsMax} labels`);
    for (const [key, value] of entries.slice(0, labelsMax)) {
      if (isLabelKey(key) && isLabelValue(value)) continue;
      const path = [`[${JSON.stringify(key.slice(0, KEY_ECHO_CHARACTERS_MAX)).replace(/[^ -~]/g, "?")}]`];
      const part = isLabelKey(key)
        ? "the value must be"
        : "the key must be an optional DNS prefix and /, then";
      const message = `${part} at most 63 letters and digits, with - _ . between them`;
      context.addIssue({ code: "custom", path, message });
    }
  });
}

export const labels = labelMap(LABELS_MAX);
export const selector = z.object({ matchLabels: labelMap(SELECTOR_LABELS_MAX) }).optional();

export const labelSelector = z
  .string()
  .max(SELECTOR_CHARACTERS_MAX, {
    error: `must have at most ${SELECTOR_CHARACTERS_MAX} characters`,
    abort: true,
  })
  .refine((terms) => terms === "" || parseSelector(terms), `must be ${SELECTOR_SYNTAX}`);

/** An idle time or a time to live. */
export const lifetimeSeconds = z
  .number()
  .refine(
    (seconds) => seconds >= 0 && seconds <= LIFETIME_SECONDS_MAX,
    `must be from 0 to ${LIFETIME_SECONDS_MAX}`,
  );

const RESOURCES_MAX = 16;

/** Lists of amounts, of which those of named resources must be whole. */
export function resourcesOf(
  amount: z.ZodString,
  named: boolean,
): z.ZodOptional<z.ZodType<{ limits: { name: string }[] }>> {
  const name = z
    .string()
    .refine(
      (each) => each === "cpu" || each === "memory" || (named && isNamedResource(each) && isLabelKey(each)),
      named
        ? "must be cpu, memory, or a name with a domain, such as nvidia.com/gpu"
        : "must be cpu or memory",
    );
  const limit = z
    .object({ name, quantity: amount })
    .refine((each) => !isNamedResource(each.name) || isWhole(parseQuantity(each.quantity) ?? 0n), {
      path: ["quantity"],
      error: "must be a whole number",
    });
  return z.object({ limits: uniqueList(limit, RESOURCES_MAX, "name") }).optional();
}

export const resources = resourcesOf(quantity, true);
export const cpuAndMemory = resourcesOf(quantity, false);

/** Names a worker or an atespace. */
export const unscopedRef = z.object({
  atespace: z.string().max(0, "must be empty: workers and atespaces belong to no atespace"),
  name: dnsLabel,
});
/** Names an actor or a template. */
export const scopedRef = z.object({ atespace: dnsLabel, name: dnsLabel });

export const atespaceSpec = z.object({ metadata: unscopedRef });

/** What an update's metadata needs besides the name. */
export const updateGuard = {
  uid,
  version: z.bigint().min(1n, "is required: send the version that you read"),
};
export const notNegative = z.bigint().min(0n, "must not be negative");
export const deleteOptions = z.object({ uid: optionalUid, version: notNegative }).optional();
