import { createReadStream } from "node:fs";
import { constants, release } from "node:os";
import { buffer } from "node:stream/consumers";
import { z } from "zod";
import { decodeText } from "../../../model/text.js";

/** Docker's own profile has 13 kB. */
const FILE_BYTES_MAX = 2 ** 20;

/** By Node's name for it: what a Docker profile calls an architecture in its rules, and in its `archMap`. */
const ARCHITECTURES: Readonly<Record<string, readonly [string, string]>> = {
  x64: ["amd64", "SCMP_ARCH_X86_64"],
  arm64: ["arm64", "SCMP_ARCH_AARCH64"],
};

const action = z.enum(
  "ALLOW ERRNO KILL KILL_PROCESS KILL_THREAD LOG NOTIFY TRACE TRAP"
    .split(" ")
    .map((name) => `SCMP_ACT_${name}`),
);
const comparison = z.enum("EQ NE LT LE GT GE MASKED_EQ".split(" ").map((name) => `SCMP_CMP_${name}`));
const whole = z.int().min(0);
const word = z.string().regex(/^\w+$/, "must be one word, with no space around it");
const words = z.array(word).nullish();
const errnoName = z.string().refine((name) => name in constants.errno, "must name an error, such as EPERM");

const conditionSchema = z.strictObject({
  arches: words,
  caps: words,
  minKernel: z
    .string()
    .regex(/^\d+\.\d+$/, "must look like 4.8")
    .optional(),
});

// Strict, since a misspelt key would leave a call allowed without a word.
const ruleSchema = z
  .strictObject({
    names: words,
    name: word.optional(),
    action,
    errnoRet: whole.nullish(),
    errno: errnoName.optional(),
    args: z
      .array(
        z.strictObject({ index: whole.max(5), op: comparison, value: whole, valueTwo: whole.optional() }),
      )
      .nullish(),
    includes: conditionSchema.nullish(),
    excludes: conditionSchema.nullish(),
    comment: z.string().optional(),
  })
  .refine(({ name, names }) => !name !== !names?.length, "must have either names or name");

const profileSchema = z.strictObject({
  defaultAction: action,
  defaultErrnoRet: whole.nullish(),
  defaultErrno: errnoName.optional(),
  architectures: words,
  archMap: z.array(z.strictObject({ architecture: z.string(), subArchitectures: words })).nullish(),
  flags: words,
  listenerPath: z.string().optional(),
  listenerMetadata: z.string().optional(),
  syscalls: z
    .array(ruleSchema)
    .nullish()
    .transform((rules) => rules ?? []),
});

/** The OCI form, with what Docker and Podman add: rules for only some hosts or capabilities, and errors by name. */
export type SeccompProfile = z.infer<typeof profileSchema>;

export async function readSeccompProfile(file: string): Promise<SeccompProfile> {
  const bytes = await buffer(createReadStream(file, { end: FILE_BYTES_MAX }));
  if (bytes.length > FILE_BYTES_MAX) throw new Error("it is larger than 1 MiB");
  const { data, error } = profileSchema.safeParse(JSON.parse(decodeText(bytes)));
  if (data) return data;
  const [{ path, message } = { path: [], message: error.message }] = error.issues;
  throw new Error(path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message);
}

/** The `linux.seccomp` of a config.json, for a sandbox on this host whose workload may hold these capabilities. */
export function seccompFor(profile: SeccompProfile, capabilities: readonly string[]): object {
  const { archMap, architectures, defaultErrno, defaultErrnoRet, syscalls, ...same } = profile;
  const [arch = process.arch, token] = ARCHITECTURES[process.arch] ?? [];
  const own = archMap?.find(({ architecture }) => architecture === token);
  const isHeld = (name: string): boolean => capabilities.includes(name);
  const applying = syscalls
    .filter(({ includes }) => !includes?.arches?.length || includes.arches.includes(arch))
    .filter(({ includes }) => (includes?.caps ?? []).every(isHeld) && hasKernel(includes?.minKernel ?? "0.0"))
    .filter(({ excludes }) => !excludes?.arches?.includes(arch) && !excludes?.caps?.some(isHeld))
    .filter(({ excludes }) => !excludes?.minKernel || !hasKernel(excludes.minKernel));
  return {
    ...same,
    defaultErrnoRet: errnoOf(defaultErrno) ?? defaultErrnoRet,
    architectures: own ? [own.architecture, ...(own.subArchitectures ?? [])] : architectures,
    syscalls: applying.map(({ name, names, action, errno, errnoRet, args }) => ({
      names: name ? [name] : names,
      action,
      errnoRet: errnoOf(errno) ?? errnoRet,
      args,
    })),
  };
}

function errnoOf(name: string | undefined): number | undefined {
  return constants.errno[name as keyof typeof constants.errno];
}

function hasKernel(version: string): boolean {
  return release().localeCompare(version, "en", { numeric: true }) >= 0;
}
