import { createHash } from "node:crypto";
import { mkdir, readFile, realpath, symlink, writeFile } from "node:fs/promises";
import { join, sep } from "node:path";
import { z } from "zod";
import { ignoring, removeTree } from "../host/files.js";
import { runTool } from "../host/run-tool.js";
import { DIGEST, type ImageReference } from "./image-reference.js";

/** Time for a few gigabytes over a modest link, for each of copying and unpacking. */
const PULL_TIMEOUT_MS = 10 * 60_000;
const TAG_ANNOTATION = "org.opencontainers.image.ref.name";
const SETTINGS_FILE = "settings.json";

const descriptor = z.object({
  digest: z.string().regex(DIGEST),
  annotations: z.record(z.string(), z.string()).optional(),
});
const indexSchema = z.object({ manifests: z.array(descriptor).nullable() });
const words = z.array(z.string()).nullish();
const configSchema = z.object({ config: z.object({ Entrypoint: words, Cmd: words }).nullish() });
const processSchema = z.object({
  env: z.array(z.string()),
  cwd: z.string(),
  user: z.object({ uid: z.int(), gid: z.int(), additionalGids: z.array(z.int()).optional() }),
});
const settingsSchema = processSchema.extend({ entrypoint: z.array(z.string()), cmd: z.array(z.string()) });

/** How an image asks to be run. */
export type ImageSettings = z.infer<typeof settingsSchema>;

/** Where the operator lets images come from, besides registries that have TLS. */
export interface ImageSources {
  readonly imageDir?: string;
  readonly insecureRegistries?: readonly string[];
}

/** The digest that a tag stands for now. */
export async function resolveTag(
  reference: ImageReference,
  sources: ImageSources,
  signal: AbortSignal,
): Promise<string> {
  const { registry, path, tag } = reference;
  if (registry) {
    const args = ["inspect", "--raw", `--tls-verify=${needsTls(registry, sources)}`];
    const name = `docker://${registry}/${path}:${tag}`;
    return digestOf(await runTool("skopeo", [...args, name], { env: process.env, signal }));
  }
  const { manifests } = await readJson(join(await layoutOf(reference, sources), "index.json"), indexSchema);
  const found = manifests?.find(({ annotations }) => annotations?.[TAG_ANNOTATION] === tag);
  if (!found) throw new Error(`the layout has no tag ${tag}`);
  return found.digest;
}

/** Fills an empty directory with `bundle/rootfs` and the settings. skopeo and umoci check every digest. */
export async function pullImage(
  reference: ImageReference,
  digest: string,
  sources: ImageSources,
  { directory, signal }: { directory: string; signal: AbortSignal },
): Promise<void> {
  const { registry, path } = reference;
  const options = { cwd: directory, signal, timeoutMs: PULL_TIMEOUT_MS };
  if (!registry) await viewByDigest(await layoutOf(reference, sources), digest, join(directory, "view"));
  const source = registry
    ? [`--src-tls-verify=${needsTls(registry, sources)}`, `docker://${registry}/${path}@${digest}`]
    : ["oci:view"];
  const copy = ["copy", "--quiet", "--remove-signatures", ...source, "oci:copy:image"];
  await runTool("skopeo", copy, { ...options, env: process.env });
  await runTool("umoci", ["unpack", "--image", "copy:image", "bundle"], options);
  await writeFile(join(directory, SETTINGS_FILE), JSON.stringify(await unpackedSettings(directory)));
  for (const name of ["view", "copy"]) await removeTree(join(directory, name));
  // A cached image is trusted from now on, also after a power cut.
  await runTool("sync", ["--file-system", "."], options);
}

export function readSettings(directory: string): Promise<ImageSettings> {
  return readJson(join(directory, SETTINGS_FILE), settingsSchema);
}

function needsTls(registry: string, { insecureRegistries = [] }: ImageSources): boolean {
  return !insecureRegistries.includes(registry);
}

async function layoutOf({ path }: ImageReference, { imageDir }: ImageSources): Promise<string> {
  if (imageDir === undefined) throw new Error("the agent was started without --image-dir");
  const root = await realpath(imageDir);
  const layout = await realpath(join(root, path)).catch(ignoring("ENOENT", "ENOTDIR"));
  if (!layout?.startsWith(join(root, sep))) throw new Error(`the image directory has no layout ${path}`);
  return layout;
}

/** skopeo cannot name a layout's image by digest, so it is shown a layout that has only that image. */
async function viewByDigest(layout: string, digest: string, view: string): Promise<void> {
  const bytes = await readFile(blobIn(layout, digest)).catch(ignoring("ENOENT"));
  if (!bytes) throw new Error(`the layout has no manifest ${digest}`);
  if (digestOf(bytes) !== digest) throw new Error(`the manifest does not match its digest ${digest}`);
  const kind = indexSchema.safeParse(JSON.parse(bytes.toString())).success ? "index" : "manifest";
  const manifests = [{ mediaType: `application/vnd.oci.image.${kind}.v1+json`, digest, size: bytes.length }];
  await mkdir(view);
  await symlink(join(layout, "blobs"), join(view, "blobs"));
  await writeFile(join(view, "index.json"), JSON.stringify({ schemaVersion: 2, manifests }));
}

/** umoci looks the user up in the image, but joins the entrypoint and its arguments, which a template may part. */
async function unpackedSettings(directory: string): Promise<ImageSettings> {
  const copy = join(directory, "copy");
  const index = await readJson(join(copy, "index.json"), z.object({ manifests: z.tuple([descriptor]) }));
  const manifest = await readJson(blobIn(copy, index.manifests[0].digest), z.object({ config: descriptor }));
  const { config } = await readJson(blobIn(copy, manifest.config.digest), configSchema);
  const bundle = await readJson(join(directory, "bundle/config.json"), z.object({ process: processSchema }));
  return { ...bundle.process, entrypoint: config?.Entrypoint ?? [], cmd: config?.Cmd ?? [] };
}

async function readJson<Shape>(path: string, schema: z.ZodType<Shape>): Promise<Shape> {
  const { data, error } = schema.safeParse(JSON.parse(await readFile(path, "utf8")));
  if (error) throw new Error(`${path} is not as the OCI specification has it: ${z.prettifyError(error)}`);
  return data;
}

function blobIn(layout: string, digest: string): string {
  return join(layout, "blobs", ...digest.split(":"));
}

function digestOf(bytes: Buffer): string {
  return `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
}
