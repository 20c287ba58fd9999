import { type JsonObject, type JsonValue, toJson } from "@bufbuild/protobuf";
import { DEFAULT_PORTS, type RuleKind } from "../../model/egress.js";
import { formatQuantity, parseQuantity, type ResourceName } from "../../model/quantity.js";
import type { ManifestKind, Resource } from "../kinds/kind.js";

/** One value that a manifest would add, remove or change. */
export interface Difference {
  /** Such as `containers.app.image`. Its first part is a field of the object. */
  readonly path: readonly string[];
  /** As JSON. One of the two is absent if the value is added or removed. */
  readonly before?: string;
  readonly after?: string;
}

/** Lists whose order means nothing, with the field that tells their items apart. */
const KEYED_LISTS: Readonly<Record<string, string>> = {
  containers: "name",
  env: "name",
  limits: "name",
  volumes: "name",
  volumeMounts: "mountPath",
  taints: "key",
};
/** The only lists whose order does mean something. Any other is a set. */
const ORDERED_LISTS = ["command", "args"];
/** Their keys are the user's own, so no rule about a field applies inside them. */
const LABEL_MAPS = ["labels", "matchLabels", "annotations"];
/** These say something by being there, even with nothing in them. */
const MEANINGFUL_WHEN_EMPTY = ["durableDir", "systemInfo", "actorMetadata", "all", "allowed"];
/** Values that mean the same as leaving their field out, as JSON. */
const AS_IF_ABSENT: Readonly<Record<string, string>> = {
  operator: '"Equal"',
  effect: '"NoSchedule"',
  mode: '"GOLDEN_SNAPSHOT_MODE_DISABLED"',
};
const QUANTITIES = ["quantity", "capacity", "diskLimit"];
/** Variables often hold credentials, and a dry run often ends up in a build's log. */
const HIDDEN = "(hidden)";

/** How two objects differ in what they ask for. Order, spelling and defaults that change no meaning do not count. */
export function differencesOf(kind: ManifestKind, live: Resource, wanted: Resource): Difference[] {
  const [before, after] = [live, wanted].map((object) => {
    const fields = Object.entries(toJson(kind.schema, object) as JsonObject);
    return canonicalMessage(
      Object.fromEntries(fields.filter(([field]) => field !== "metadata" && field !== "status")),
    );
  });
  return [...compare([], before, after)];
}

export function differenceText({ path, before, after }: Difference): string {
  const field = path.join(".");
  if (before === undefined) return `+ ${field}: ${after ?? ""}`;
  return after === undefined ? `- ${field}: ${before}` : `~ ${field}: ${before} -> ${after}`;
}

function canonicalMessage(message: JsonObject): JsonObject {
  const fields = Object.entries(message).map(
    ([field, value]) => [field, canonical(field, value, message)] as const,
  );
  return Object.fromEntries(
    fields.filter(([field, value]) => {
      const text = JSON.stringify(value);
      return text === "{}" ? MEANINGFUL_WHEN_EMPTY.includes(field) : text !== AS_IF_ABSENT[field];
    }),
  );
}

function canonical(field: string, value: JsonValue, parent: JsonObject): JsonValue {
  if (LABEL_MAPS.includes(field) || ORDERED_LISTS.includes(field)) return value;
  if (Array.isArray(value)) return canonicalList(field, value);
  if (isObject(value)) return canonicalMessage(withoutDefaultPorts(field, value));
  const amount = QUANTITIES.includes(field) && typeof value === "string" ? parseQuantity(value) : undefined;
  return amount === undefined ? value : formatQuantity((parent.name ?? "memory") as ResourceName, amount);
}

function canonicalList(field: string, list: readonly JsonValue[]): JsonValue {
  const items = list.map((item) => (isObject(item) ? canonicalMessage(item) : item));
  const key = KEYED_LISTS[field];
  if (!key)
    return [...new Set(items.map((item) => JSON.stringify(item)))]
      .sort()
      .map((text) => JSON.parse(text) as JsonValue);
  return Object.fromEntries(
    (items as JsonObject[]).map(({ [key]: name, ...rest }) => [
      name as string,
      ["env", "taints"].includes(field) ? (rest.value ?? "") : (rest.quantity ?? rest),
    ]),
  );
}

function withoutDefaultPorts(field: string, message: JsonObject): JsonObject {
  const { ports, ...rest } = message;
  const usual = DEFAULT_PORTS[field as RuleKind];
  return usual && JSON.stringify(ports) === JSON.stringify({ numbers: usual }) ? rest : message;
}

function* compare(
  path: string[],
  before: JsonValue | undefined,
  after: JsonValue | undefined,
): Generator<Difference> {
  const [was, is] = [before, after].map((value) => (value === undefined ? undefined : JSON.stringify(value)));
  if (was === is) return;
  const [from, to] = [childrenOf(before), childrenOf(after)];
  if (from.size + to.size > 0) {
    for (const key of new Set([...from.keys(), ...to.keys()]))
      yield* compare([...path, key], from.get(key), to.get(key));
  } else if (Array.isArray(before ?? after) && !ORDERED_LISTS.includes(path.at(-1) ?? "")) {
    const [had, has] = [itemsOf(before), itemsOf(after)];
    for (const item of had) if (!has.has(item)) yield { path, before: item };
    for (const item of has) if (!had.has(item)) yield { path, after: item };
  } else if (path.at(-2) === "env") {
    yield { path, before: was && HIDDEN, after: is && HIDDEN };
  } else {
    yield { path, before: was, after: is };
  }
}

function childrenOf(value: JsonValue | undefined): Map<string, JsonValue> {
  return new Map(isObject(value) ? Object.entries(value) : []);
}

function itemsOf(value: JsonValue | undefined): Set<string> {
  return new Set(Array.isArray(value) ? value.map((item) => JSON.stringify(item)) : []);
}

function isObject(value: JsonValue | undefined): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
