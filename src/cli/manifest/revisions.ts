import { quantity } from "../../api/validation/common.js";
import { classOfEnumName } from "../../api/validation/template.js";
import { formatQuantity, parseQuantity, type ResourceName, unitAdvice } from "../../model/quantity.js";
import { isNamedResource } from "../../model/size.js";
import { Null } from "../../model/yaml/value.js";
import { camelCase, isMapping, valueAt } from "./documents.js";

/** One key of a template, as it was written. */
interface Entry {
  readonly value: unknown;
  /** The mapping that holds the key. */
  readonly parent: unknown;
  /** Each speaks of this key or, given `child`, of that key below it. */
  readonly warn: (message: string, child?: string) => void;
  readonly refuse: (message: string, child?: string) => void;
}

/** Gives the keys that take the entry's place, or undefined if the entry is in Berth's form already. */
type Rewrite = (entry: Entry) => Readonly<Record<string, unknown>> | undefined;

const renamed =
  (key: string): Rewrite =>
  ({ value }) => ({ [key]: value });
const ignored =
  (advice: string): Rewrite =>
  ({ warn }) => (warn(`is ignored: ${advice}`), {});
const refused =
  (advice: string): Rewrite =>
  ({ refuse }) => (refuse(`is not supported: ${advice}`), {});
/** For what Kubernetes adds to every object. It says nothing about the workload, so it needs no warning. */
const bookkeeping: Rewrite = () => ({});

/** What to make of the keys that other revisions of Substrate have, by the message of Berth's that they appear in. */
export const REWRITES: Readonly<Record<string, Rewrite>> = {
  "ActorTemplate.apiVersion": bookkeeping,
  "ActorTemplate.kind": bookkeeping,
  "ActorTemplate.sandboxClass": ({ value }) => ({ sandboxConfig: mapping({ sandboxClass: value }) }),
  "ActorTemplate.snapshotsConfig": renamed("snapshotConfig"),
  "ActorTemplate.pauseImage": ignored("a sandbox needs no pause container; remove it"),
  "ActorTemplate.runsc": ignored("the agent runs the runsc that its host has; remove it"),
  "ActorTemplate.workerPoolRef": ignored(
    "actors may go to any worker of the class; label the pool's workers, and write workerSelector: {matchLabels: {KEY: VALUE}}",
  ),
  "ActorTemplate.imagePullSecrets": ignored(
    "the agent pulls with its own credentials; log in on each worker",
  ),
  "ActorTemplate.goldenEgressPolicy": ignored(
    "Berth has no separate policy for building a golden snapshot; remove it",
  ),
  "ActorTemplate.actorLabels": ignored(
    "a template gives its actors no labels; label each actor, and remove it",
  ),

  "ResourceMetadata.namespace": renamed("atespace"),
  "ResourceMetadata.labels": ignored("templates have no labels; remove it"),
  "ResourceMetadata.annotations": ignored("templates have no annotations; remove it"),
  "ResourceMetadata.creationTimestamp": bookkeeping,
  "ResourceMetadata.generation": bookkeeping,
  "ResourceMetadata.managedFields": bookkeeping,
  "ResourceMetadata.resourceVersion": bookkeeping,

  "Selector.matchExpressions": refused("write matchLabels: {KEY: VALUE}"),
  "SandboxConfig.sandboxClass": ({ value }) => {
    const sandboxClass = classOfEnumName(textOf(value));
    return sandboxClass ? { sandboxClass } : undefined;
  },

  "Container.readyz": ({ value }) => ({ wakeupProbe: withReadyzPath(value) }),
  "Container.ports": ignored("an actor is reached on the port of its wakeupProbe; remove it"),
  "Container.envFrom": refused("write each variable under env, with its name and value"),
  "EnvVar.valueFrom": refused("write value: with the text itself"),
  "Resources.limits": limitsAsList,
  "Resources.requests": ignored("an actor books its limits; write the amounts under limits"),

  "Volume.homeDir": renamed("durableDir"),
  "Volume.type": volumeType,
  "Volume.external": refused("write durableDir: {}, a directory that every snapshot keeps"),
  "TrustBundleDataSource.name": ({ value }) => ({ names: [value] }),

  "SnapshotConfig.location": renamed("storageLocation"),
  "SnapshotConfig.onCommit": preferredFidelity,
  "SnapshotConfig.onPause": (entry) => {
    const onCommit = valueAt(entry.parent, "onCommit");
    if (onCommit === undefined) return preferredFidelity(entry);
    if (fidelityOf(onCommit) === fidelityOf(entry.value)) return {};
    return ignored(
      "a pause keeps what a suspend does, so onCommit decides; write preferredFidelity: MEMORY or VOLUMES in place of both",
    )(entry);
  },
  "SnapshotConfig.onResume": (entry) =>
    /^(ColdBoot|RESUME_SOURCE_COLD_BOOT)?$/.test(textOf(valueAt(entry.value, "fromData")))
      ? {}
      : ignored("a snapshot of volumes always starts cold; remove it")(entry),
};

export function mapping(entries: Readonly<Record<string, unknown>>): Map<string, unknown> {
  return new Map(Object.entries(entries));
}

function textOf(value: unknown): string {
  return typeof value === "string" ? value : "";
}

/** The default path was `/readyz` while the probe had that name. Now it is `/`. */
function withReadyzPath(probe: unknown): unknown {
  const httpGet = valueAt(probe, "httpGet");
  if (!isMapping(probe) || !isMapping(httpGet) || valueAt(httpGet, "path")) return probe;
  const withPath = new Map(httpGet).set("path", "/readyz");
  return new Map([...probe].map(([key, value]) => [key, value === httpGet ? withPath : value]));
}

/** Kubernetes writes quantities. Substrate 1.0 writes whole numbers of a unit, which has this suffix. */
const LIMIT_KEYS = new Map<string, { name: ResourceName; suffix?: string }>([
  ["cpu", { name: "cpu" }],
  ["memory", { name: "memory" }],
  ["cpuMillicores", { name: "cpu", suffix: "m" }],
  ["memoryBytes", { name: "memory", suffix: "" }],
]);

function limitsAsList({ value, refuse }: Entry): ReturnType<Rewrite> {
  if (!isMapping(value)) return undefined;
  const limits = [...value].flatMap(([key, written]) => {
    const fail = (message: string): [] => (refuse(message, String(key)), []);
    const { name, suffix } =
      typeof key === "string" && isNamedResource(key)
        ? { name: key }
        : (LIMIT_KEYS.get(camelCase(key)) ?? {});
    if (!name)
      return fail(
        "is not supported: only cpu, memory and names such as nvidia.com/gpu can be limited; remove it",
      );
    if (written instanceof Null) return [];
    if (suffix !== undefined && !/^\d+(\.0+)?$/.test(textOf(written)))
      return fail(`must be a whole number; or write ${name}: with a quantity such as 500m or 2Gi`);
    const text = textOf(written) + (suffix ?? "");
    const amount = parseQuantity(text);
    // In both forms, zero means no limit.
    if (amount === 0n) return [];
    if (amount === undefined) return fail(quantity.safeParse(text).error?.issues[0]?.message ?? "");
    // Kept as written, so that the check of units can quote it.
    if (unitAdvice(name, text)) return mapping({ name, quantity: text });
    return mapping({ name, quantity: formatQuantity(name, amount) });
  });
  return { limits };
}

/** `type` repeats the name of the key that holds the volume's source. */
function volumeType(entry: Entry): ReturnType<Rewrite> {
  const source = textOf(entry.value).replace(/^./, (letter) => letter.toLowerCase());
  if (valueAt(entry.parent, source) !== undefined) return {};
  if (source === "durableDir") return { durableDir: new Map() };
  return refused("remove it, and write the source as a key, such as durableDir: {}")(entry);
}

function preferredFidelity({ value, refuse }: Entry): ReturnType<Rewrite> {
  const fidelity = fidelityOf(value);
  if (!fidelity) refuse("must be Full or Data; or write preferredFidelity: MEMORY or VOLUMES in its place");
  return fidelity ? { preferredFidelity: fidelity } : {};
}

function fidelityOf(scope: unknown): string | undefined {
  const name = textOf(scope).toUpperCase().replace("SNAPSHOT_CONTENT_SCOPE_", "");
  return { FULL: "MEMORY", DATA: "VOLUMES" }[name];
}
