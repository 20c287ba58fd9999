import { createHash } from "node:crypto";
import { mkdir, readFile, realpath, symlink, writeFile } from "node:fs/promises";
import { join, sep } from "node:path";
import { z } from "zod";
import { messageOf } from "../../../model/text.js";
import { ignoring, removeTree } from "../../host/files.js";
import { runTool, type ToolOptions } from "../../host/run-tool.js";
import { DIGEST, type ImageReference } from "./image-reference.js";
import {
  checkPlatform,
  type ImageConfig,
  imageConfigSchema,
  readJson,
  writeSettings,
} from "./image-settings.js";

/** The longest that the server waits for a start that makes progress. It gives up a stalled one much sooner. */
export const START_TIMEOUT_MS = 60 * 60_000;
const TAG_ANNOTATION = "org.opencontainers.image.ref.name";
/** How skopeo words a request that got no answer, or one of "try later". No image's name can match. */
const OUTAGE =
  /Get "https?:|no result within|unexpected EOF|(?:status|StatusCode|registry):? (?:429|5\d\d)\b|too many requests|toomanyrequests: /;

const descriptor = z.object({
  digest: z.string().regex(DIGEST),
  annotations: z.record(z.string(), z.string()).optional(),
});
const indexSchema = z.object({ manifests: z.array(descriptor).nullable() });

/** Where the operator lets images come from, besides registries that have TLS. */
export interface ImageSources {
  readonly imageDir?: string;
  readonly insecureRegistries?: readonly string[];
}

/** The digest that a tag stands for now. */
export async function resolveTag(
  reference: ImageReference,
  sources: ImageSources,
  options: ToolOptions,
): Promise<string> {
  const { registry, path, tag } = reference;
  if (registry) {
    const args = ["inspect", "--raw", `--tls-verify=${needsTls(registry, sources)}`];
    const name = `docker://${registry}/${path}:${tag}`;
    return digestOf(await runTool("skopeo", [...args, name], { ...options, env: process.env }));
  }
  const { manifests } = await readJson(join(await layoutOf(reference, sources), "index.json"), indexSchema);
  const found = manifests?.find(({ annotations }) => annotations?.[TAG_ANNOTATION] === tag);
  if (!found) throw new Error(`the layout has no tag ${tag}`);
  return found.digest;
}

/** Whether `resolveTag` failed for want of an answer, and not because the answer was no. */
export function isOutage(error: unknown): boolean {
  // skopeo lists the failures of a registry's mirrors before the registry's own.
  return OUTAGE.test(messageOf(error).replace(/\(Mirrors also failed: .*\]\)/s, ""));
}

/** Fills the empty directory `cwd` with `bundle/rootfs` and the settings. skopeo and umoci check every digest. */
export async function pullImage(
  reference: ImageReference,
  digest: string,
  sources: ImageSources,
  work: ToolOptions & { cwd: string },
): Promise<void> {
  const options = { ...work, timeoutMs: START_TIMEOUT_MS };
  const { name, tls } = await sourceOf(reference, digest, sources, work.cwd);
  // umoci cannot unpack zstd. Layers that are gzip already are copied as they are.
  const flags = ["--quiet", "--remove-signatures", "--dest-compress-format=gzip", `--src-tls-verify=${tls}`];
  await runTool("skopeo", ["copy", ...flags, name, "oci:copy:image"], { ...options, env: process.env });
  const config = await configIn(join(work.cwd, "copy"));
  checkPlatform(config);
  await runTool("umoci", ["unpack", "--image", "copy:image", "bundle"], options);
  await writeSettings(work.cwd, config);
  for (const name of ["view", "copy"]) await removeTree(join(work.cwd, name));
  // A cached image is trusted from now on, also after a power cut.
  await runTool("sync", ["--file-system", "."], options);
}

/** An image's configuration without its layers. `cwd` is an empty directory to work in. */
export async function fetchConfig(
  reference: ImageReference,
  digest: string,
  sources: ImageSources,
  options: ToolOptions & { cwd: string },
): Promise<ImageConfig> {
  const { name, tls } = await sourceOf(reference, digest, sources, options.cwd);
  const args = ["inspect", "--config", `--tls-verify=${tls}`, name];
  const output = await runTool("skopeo", args, { ...options, env: process.env });
  return imageConfigSchema.parse(JSON.parse(output.toString()));
}

/** The image as skopeo, run in `cwd`, names it. */
async function sourceOf(
  reference: ImageReference,
  digest: string,
  sources: ImageSources,
  cwd: string,
): Promise<{ name: string; tls: boolean }> {
  const { registry, path } = reference;
  if (registry) return { name: `docker://${registry}/${path}@${digest}`, tls: needsTls(registry, sources) };
  await viewByDigest(await layoutOf(reference, sources), digest, join(cwd, "view"));
  return { name: "oci:view", tls: true };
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

async function configIn(layout: string): Promise<ImageConfig> {
  const index = await readJson(join(layout, "index.json"), z.object({ manifests: z.tuple([descriptor]) }));
  const manifest = await readJson(
    blobIn(layout, index.manifests[0].digest),
    z.object({ config: descriptor }),
  );
  return readJson(blobIn(layout, manifest.config.digest), imageConfigSchema);
}

function blobIn(layout: string, digest: string): string {
  return join(layout, "blobs", ...digest.split(":"));
}

function digestOf(bytes: Buffer): string {
  return `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
}
