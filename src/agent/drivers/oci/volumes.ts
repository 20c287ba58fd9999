import { createHash } from "node:crypto";
import type { Stats } from "node:fs";
import { chown, lstat, mkdir, readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { SandboxFailure } from "../../driver.js";
import { fileName, ignoring, PRIVATE_DIRECTORY, removeTree } from "../../host/files.js";
import { runTool, type ToolOptions } from "../../host/run-tool.js";
import type { Image } from "./image-cache.js";
import { START_TIMEOUT_MS } from "./image-source.js";
import { isWithin, SandboxPaths } from "./sandbox-paths.js";

/**
 * Directories beside the durable volumes, so that snapshots carry them. No volume's name can begin with a dot.
 * `.last-user` is an empty directory that belongs to the user of the last run.
 */
const LAST_USER = ".last-user";
const IMAGE_VOLUME_PREFIX = ".image-";
const TMP_COPY_PREFIX = ".tmp-";
/** Where an image's volume would hide what the sandbox needs. `/tmp` itself is writable already. */
const NO_IMAGE_VOLUME = /^\/(tmp|etc)?$|^\/(proc|sys|dev|\.berth)(\/|$)/;

type Owner = Pick<Stats, "uid" | "gid">;

export interface Bind {
  readonly destination: string;
  readonly source: string;
}

interface Place {
  /** Holds the volumes. */
  readonly directory: string;
  /** The sandbox's root, on the host. */
  readonly root: string;
  /** Outer mounts first. */
  readonly durable: readonly Bind[];
  readonly interactive: boolean;
}

/** Makes each durable volume that was not restored, and hands the others over if the image's user has changed. */
export async function prepareDurableVolumes(
  directory: string,
  names: readonly string[],
  user: Owner,
  options: ToolOptions,
): Promise<void> {
  await mkdir(directory, { recursive: true, mode: PRIVATE_DIRECTORY });
  if (names.length === 0) return;
  const lastUser = await lstat(join(directory, LAST_USER)).catch(ignoring("ENOENT"));
  for (const name of names) {
    const path = join(directory, fileName(name));
    const restored = await restoredVolume(path, name);
    if (!restored) await makeOwned(path, user);
    // Nothing is handed to root: it can write there already, and its entrypoint may switch to the user who
    // owns the files.
    else if (user.uid !== 0)
      for (const before of lastUser?.uid === restored.uid ? [lastUser] : [restored, lastUser])
        if (before && before.uid !== user.uid) await handOver(path, before, user, options);
  }
  await removeTree(join(directory, LAST_USER));
  await makeOwned(join(directory, LAST_USER), user);
}

/**
 * Gives each of the image's `VOLUME` paths a writable copy of what the image has there, as Docker does, and makes
 * a working directory that lies in a volume.
 */
export async function prepareImageVolumes(
  { directory, root, durable, interactive }: Place,
  { digest, settings }: Image,
  options: ToolOptions,
): Promise<Bind[]> {
  const paths = new SandboxPaths(root);
  for (const { destination, source } of durable) paths.mount(await paths.resolve(destination), source);
  const declared = await Promise.all((settings.volumes ?? []).map((path) => paths.resolve(path)));
  const wanted = [...declared];
  // The sandbox's /tmp starts empty, so a working directory below it needs a mount of its own.
  const cwd = await paths.resolve(settings.cwd);
  if (!paths.isMounted(cwd)) wanted.push(...(/^\/tmp\/[^/]+/.exec(cwd) ?? []));

  const binds: Bind[] = [];
  for (const destination of wanted.sort()) {
    if (NO_IMAGE_VOLUME.test(destination) || paths.isMounted(destination)) continue;
    const original = paths.onHost(destination);
    const stats = await lstat(original).catch(ignoring("ENOENT"));
    if (stats && !stats.isDirectory()) continue;
    // A volume is named by its path alone, so it outlasts its image. A copy under /tmp is also named
    // by the digest, so that it does not hide the files of the image's next version. In an interactive
    // sandbox it holds the user's work, so it is kept like a volume.
    const [prefix, key] =
      !interactive && !declared.includes(destination)
        ? [TMP_COPY_PREFIX, digest + destination]
        : [IMAGE_VOLUME_PREFIX, destination];
    const source = join(directory, prefix + createHash("sha256").update(key).digest("hex"));
    if (!(await restoredVolume(source, destination)))
      await (stats
        ? runTool("cp", ["--archive", original, source], { ...options, timeoutMs: START_TIMEOUT_MS })
        : makeOwned(source, settings.user));
    paths.mount(destination, source);
    binds.push({ destination, source });
  }
  for (const name of await readdir(directory))
    if (name.startsWith(TMP_COPY_PREFIX) && !binds.some(({ source }) => source === join(directory, name)))
      await removeTree(join(directory, name));

  // Resolved again, since a restored copy may have other links than the image. It is made here because the
  // runtime would give it to root.
  const workingDirectory = await paths.resolve(settings.cwd);
  if (paths.isMounted(workingDirectory)) await makeOwned(paths.onHost(workingDirectory), settings.user);
  return binds;
}

export async function restoredVolume(path: string, name: string): Promise<Stats | undefined> {
  const stats = await lstat(path).catch(ignoring("ENOENT"));
  // The runtime would follow a link, and mount whatever part of the host it names.
  if (stats && !stats.isDirectory())
    throw new SandboxFailure("SnapshotDamaged", `the snapshot's volume ${name} is not a directory`);
  return stats;
}

/**
 * Gives one user's files to another, and follows no link. Files of other users, and a group that the workload
 * chose, stay as they are.
 */
async function handOver(path: string, from: Owner, to: Owner, options: ToolOptions): Promise<void> {
  // The plus sign says that it is a number, and not a name of the host's.
  const changes = [
    [`--from=+${from.uid}:+${from.gid}`, `+${to.uid}:+${to.gid}`],
    [`--from=+${from.uid}`, `+${to.uid}`],
  ];
  for (const change of changes)
    await runTool("chown", ["--recursive", "--no-dereference", ...change, path], {
      ...options,
      timeoutMs: START_TIMEOUT_MS,
    });
}

/** Makes a directory and its missing parents. What exists keeps its owner. */
async function makeOwned(path: string, { uid, gid }: Owner): Promise<void> {
  const first = await mkdir(path, { recursive: true, mode: 0o755 });
  for (let made = path; first && isWithin(made, first); made = dirname(made)) await chown(made, uid, gid);
}
