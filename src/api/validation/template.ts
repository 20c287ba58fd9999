import { toBinary } from "@bufbuild/protobuf";
import { z } from "zod";
import { SnapshotFidelitySchema } from "../../../gen/ateapi/common_pb.js";
import {
  ActorMetadataFieldSchema,
  type ActorTemplate,
  ActorTemplateSchema,
  GoldenSnapshotModeSchema,
} from "../../../gen/ateapi/template_pb.js";
import { tolerations } from "./capacity.js";
import {
  cpuAndMemory,
  dnsLabel,
  knownValue,
  lifetimeSeconds,
  list,
  optionalQuantity,
  optionalSubdomain,
  quantity,
  requiredText,
  resources,
  sandboxClass,
  scopedRef,
  selector,
  text,
  uniqueList,
} from "./common.js";
import { egressRules } from "./egress.js";

const CONTAINERS_MAX = 10;
/** For volumes, and for a container's variables and mounts. */
const ITEMS_MAX = 32;
const WORDS_MAX = 64;
const TEXT_CHARACTERS_MAX = 4096;
/** A stuck start holds its slot for this long at most. */
const PROBE_TIMEOUT_SECONDS_MAX = 3600;
/** Each checkpoint stops the workload for a moment, and is two writes to the ledger. */
const INTERVAL_SECONDS_MIN = 10;
/** Leaves room, within the 4 MiB that stock clients read, for what the server sends along with a template. */
const TEMPLATE_BYTES_MAX = 3.5 * 1024 * 1024;

/** The kernel takes a NUL for the end of an argument, a variable or a path. */
function withoutNul(schema: z.ZodString): z.ZodString {
  return schema.refine((value) => !value.includes("\0"), "must not hold a NUL character");
}

function isClean(relativePath: string): boolean {
  return relativePath.split("/").every((part) => !["", ".", ".."].includes(part));
}

function exactlyOne(...fields: string[]): (source: Record<string, unknown>) => boolean {
  return (source) => fields.filter((field) => source[field] !== undefined).length === 1;
}

const word = withoutNul(text(TEXT_CHARACTERS_MAX));
const relativePath = word.refine(isClean, "must be a relative path with no empty, . or .. part");
const absolutePath = word.refine(
  (path) => path.startsWith("/") && isClean(path.slice(1)),
  "must be an absolute path below /, with no empty, . or .. part",
);
const capabilities = list(
  z.string().regex(/^[A-Za-z_]{1,64}$/, "must be a capability such as NET_BIND_SERVICE"),
  WORDS_MAX,
);

const probe = z.object({
  httpGet: z.object({
    path: text(TEXT_CHARACTERS_MAX).regex(
      /^(\/[!-~]*)?$/,
      "must start with /, with any space or non-ASCII character percent-encoded",
    ),
    port: z.number().refine((port) => port >= 1 && port <= 65535, "must be a port from 1 to 65535"),
  }),
  timeoutSeconds: z
    .number()
    .refine(
      (seconds) => seconds >= 0 && seconds <= PROBE_TIMEOUT_SECONDS_MAX,
      `must be from 0 to ${PROBE_TIMEOUT_SECONDS_MAX}`,
    ),
});

export const variable = z.object({
  name: requiredText(256).regex(/^[ -<>-~]*$/, "must be printable ASCII other than ="),
  value: withoutNul(z.string()),
});

const container = z.object({
  name: dnsLabel,
  image: word,
  command: list(word, WORDS_MAX),
  args: list(word, WORDS_MAX),
  env: uniqueList(variable, ITEMS_MAX, "name"),
  wakeupProbe: probe.optional(),
  volumeMounts: uniqueList(z.object({ name: dnsLabel, mountPath: absolutePath }), ITEMS_MAX, "mountPath"),
  securityContext: z
    .object({ capabilities: z.object({ add: capabilities, drop: capabilities }).optional() })
    .optional(),
  resources: cpuAndMemory,
});

const metadataItem = z.object({
  field: knownValue(ActorMetadataFieldSchema).min(1, "is required"),
  path: relativePath,
});

const dataSource = z
  .object({
    actorMetadata: z.object({ items: uniqueList(metadataItem, ITEMS_MAX, "path") }).optional(),
    trustBundle: z.object({ names: list(requiredText(253), ITEMS_MAX), path: relativePath }).optional(),
  })
  .refine(
    exactlyOne("actorMetadata", "trustBundle"),
    "must have exactly one of actor_metadata and trust_bundle",
  );

const volume = z
  .object({
    name: dnsLabel,
    durableDir: z.object({}).optional(),
    externalVolumeTemplate: z.object({ capacity: quantity, storageClassName: optionalSubdomain }).optional(),
    systemInfo: z.object({ dataSources: list(dataSource, ITEMS_MAX) }).optional(),
    image: z.object({ reference: word.min(1, "is required") }).optional(),
  })
  .refine(
    exactlyOne("durableDir", "externalVolumeTemplate", "systemInfo", "image"),
    "must have exactly one source: durable_dir, external_volume_template, system_info or image",
  );

const snapshotConfig = z.object({
  storageLocation: word,
  preferredFidelity: knownValue(SnapshotFidelitySchema),
  intervalSeconds: lifetimeSeconds.refine(
    (seconds) => seconds <= 0 || seconds >= INTERVAL_SECONDS_MIN,
    `must be 0, or at least ${INTERVAL_SECONDS_MIN}`,
  ),
  goldenSnapshotConfig: z.object({ mode: knownValue(GoldenSnapshotModeSchema) }).optional(),
});

/** Earlier revisions of Substrate have an enum for the class. This gives `gvisor` for `SANDBOX_CLASS_GVISOR`. */
export function classOfEnumName(name: string): string | undefined {
  return /^SANDBOX_CLASS_(?!UNSPECIFIED$)([A-Z\d]{1,63})$/.exec(name)?.[1]?.toLowerCase();
}

const notAnEnumName = z.string().superRefine((name, context) => {
  const meant = classOfEnumName(name);
  if (meant) context.addIssue(`must be the name of a class, not an enum value: write ${meant}`);
});

export function templateSpec(allowedClasses: readonly string[]): z.ZodType<object> {
  const fields = z.object({
    metadata: scopedRef,
    workerSelector: selector,
    tolerations,
    egressRules,
    idleSuspendSeconds: lifetimeSeconds,
    ttlSeconds: lifetimeSeconds,
    diskLimit: optionalQuantity,
    containers: uniqueList(container, CONTAINERS_MAX, "name"),
    volumes: uniqueList(volume, ITEMS_MAX, "name"),
    snapshotConfig: snapshotConfig.optional(),
    sandboxConfig: z.object({
      sandboxClass: notAnEnumName.pipe(sandboxClass(allowedClasses)),
      configName: optionalSubdomain,
    }),
    resources,
  });
  return z.custom<ActorTemplate>().superRefine((template: ActorTemplate | undefined, context) => {
    for (const issue of fields.safeParse(template).error?.issues ?? []) context.addIssue({ ...issue });
    if (!template) return;
    checkMounts(template, context);
    if (template.sudo && !template.interactive)
      context.addIssue({ code: "custom", path: ["sudo"], message: "needs an interactive template" });
    // Measuring walks every item, so it waits until the lists are known to be within their limits.
    if (context.issues.length === 0 && toBinary(ActorTemplateSchema, template).length > TEMPLATE_BYTES_MAX)
      context.addIssue(`must take at most ${TEMPLATE_BYTES_MAX} bytes in all`);
  });
}

/** This runs even when a field is bad, so that one answer names every fault. */
function checkMounts(template: ActorTemplate, context: z.RefinementCtx): void {
  const declared = new Set(template.volumes.map(({ name }) => name));
  for (const [index, { volumeMounts }] of template.containers.slice(0, CONTAINERS_MAX).entries()) {
    for (const [mount, { name }] of volumeMounts.slice(0, ITEMS_MAX).entries()) {
      if (!name || declared.has(name)) continue;
      const path = ["containers", index, "volumeMounts", mount, "name"];
      context.addIssue({ code: "custom", path, message: "must name one of the template's volumes" });
    }
  }
}
