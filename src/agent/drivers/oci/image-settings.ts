import { readFile, rename } from "node:fs/promises";
import { join, resolve } from "node:path";
import { z } from "zod";
import { writeSynced } from "../../host/files.js";

const SETTINGS_FILE = "settings.json";
/**
 * The runtime configuration that umoci derives from the image. umoci looks the user up in the image's own
 * passwd and group files.
 */
const UMOCI_FILE = "bundle/config.json";
const DOCKER_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/**
 * For Node's name of a processor, the image architectures that it can run. Any other processor runs only its
 * own name.
 */
const ARCHITECTURES: Partial<Record<string, string[]>> = {
  x64: ["amd64", "x86_64", "386"],
  arm64: ["arm64", "aarch64", "arm"],
  ppc64: ["ppc64le"],
};

const words = z.array(z.string());
export const imageConfigSchema = z.object({
  os: z.string().optional(),
  architecture: z.string().optional(),
  config: z.object({ Entrypoint: words.nullish(), Cmd: words.nullish(), Env: words.nullish() }).nullish(),
});
const processSchema = z.object({
  env: words,
  cwd: z.string(),
  user: z.object({ uid: z.int(), gid: z.int(), additionalGids: z.array(z.int()).optional() }),
});
const umociSchema = z.object({
  process: processSchema,
  mounts: z.array(z.object({ destination: z.string(), source: z.string().optional() })),
  annotations: z.record(z.string(), z.string()).default({}),
});
/** Earlier releases read this file too, and wrote it with umoci's environment and no `exactEnv`. */
const savedSchema = processSchema.extend({ entrypoint: words, cmd: words, exactEnv: z.boolean().optional() });

export type ImageConfig = z.infer<typeof imageConfigSchema>;

/** How an image asks to be run. */
export interface ImageSettings extends z.infer<typeof processSchema> {
  readonly entrypoint: readonly string[];
  readonly cmd: readonly string[];
  /** The paths of its `VOLUME` lines. */
  readonly volumes?: readonly string[];
}

export function checkPlatform({ os, architecture }: ImageConfig): void {
  const runnable = ARCHITECTURES[process.arch] ?? [process.arch];
  if ((!os || os === "linux") && (!architecture || runnable.includes(architecture))) return;
  throw new Error(`it is built for ${os}/${architecture}, and this worker is linux/${runnable[0]}`);
}

/** umoci joins the entrypoint and its arguments, overwrites HOME and adds TERM, so those come from the image. */
export async function writeSettings(directory: string, { config }: ImageConfig): Promise<void> {
  const unpacked = (await readJson(join(directory, UMOCI_FILE), umociSchema)).process;
  const own = config?.Env ?? [];
  const home = unpacked.env.find((entry) => entry.startsWith("HOME=")) ?? "HOME=/";
  const isAbsent = (entry: string): boolean =>
    !own.some((other) => other.split("=")[0] === entry.split("=")[0]);
  const saved: z.infer<typeof savedSchema> = {
    ...unpacked,
    env: [...own, ...[DOCKER_PATH, home].filter(isAbsent)],
    entrypoint: config?.Entrypoint ?? [],
    cmd: config?.Cmd ?? [],
    exactEnv: true,
  };
  const path = join(directory, SETTINGS_FILE);
  await writeSynced(`${path}.partial`, JSON.stringify(saved));
  await rename(`${path}.partial`, path);
}

export async function hasExactEnv(directory: string): Promise<boolean> {
  return (await readJson(join(directory, SETTINGS_FILE), savedSchema)).exactEnv === true;
}

/** The platform and the volumes come from umoci's file, which an image that an earlier release cached has too. */
export async function readSettings(directory: string): Promise<ImageSettings> {
  const { entrypoint, cmd, env, cwd, user } = await readJson(join(directory, SETTINGS_FILE), savedSchema);
  const { annotations, mounts } = await readJson(join(directory, UMOCI_FILE), umociSchema);
  checkPlatform({
    os: annotations["org.opencontainers.image.os"],
    architecture: annotations["org.opencontainers.image.architecture"],
  });
  const volumes = mounts.filter(({ source }) => source === "none");
  return {
    // As in Docker, `ENTRYPOINT [""]` undoes the entrypoint of a base image.
    entrypoint: entrypoint.length === 1 && entrypoint[0] === "" ? [] : entrypoint,
    cmd,
    env,
    cwd: resolve("/", cwd),
    // As in Docker, the primary group is a supplementary one too.
    user: { ...user, additionalGids: [...new Set([user.gid, ...(user.additionalGids ?? [])])] },
    // umoci lists them in no fixed order, and a checkpoint is restored only into the same mounts.
    volumes: volumes.map(({ destination }) => resolve("/", destination)).sort(),
  };
}

export async function readJson<Shape>(path: string, schema: z.ZodType<Shape>): Promise<Shape> {
  const { data, error } = schema.safeParse(JSON.parse(await readFile(path, "utf8")));
  if (error) throw new Error(`${path} is not as the OCI specification has it: ${z.prettifyError(error)}`);
  return data;
}
