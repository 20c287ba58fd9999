import { createHash, randomUUID } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { chmod, cp, mkdir, readdir, rename, stat, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileName, ignoring, PRIVATE_DIRECTORY, removeTree } from "../../host/files.js";
import { CHUNK_BYTES } from "../../snapshots/files.js";
import type { SharedTrees } from "../../snapshots/shared-trees.js";
import { installProgram, installTools, TOOLS_MOUNT } from "./sandbox-tools.js";

/** A build is about 100 MB, so this only catches a store that hangs. */
const COPY_TIMEOUT_MS = 10 * 60_000;

/** Node runs with the host's own loader and libraries, whatever the image has. */
export const GUEST_COMMAND = [
  ...[`${TOOLS_MOUNT}/node/loader`, "--library-path", `${TOOLS_MOUNT}/node`],
  // The image's OpenSSL configuration may name modules that this Node cannot load.
  ...[`${TOOLS_MOUNT}/node/node`, "--openssl-config=/dev/null", `${TOOLS_MOUNT}/guest/main.js`],
];

/**
 * A build is the guest, Node and the tools, in a directory that is named for its content and never changes.
 * A sandbox's memory refers to those very files. So a sandbox keeps its build when the agent is upgraded, and the
 * snapshot store has a copy of each build that a durable snapshot needs.
 */
export class GuestBuilds {
  readonly #directory: string;
  readonly #store: SharedTrees;
  /** Work that many sandboxes ask for and that is done once. It has one entry for each build. */
  readonly #jobs = new Map<string, Promise<unknown>>();

  constructor(store: SharedTrees) {
    this.#directory = store.directory;
    this.#store = store;
  }

  directoryOf(build: string): string {
    return join(this.#directory, fileName(build));
  }

  /** This agent's own build. It is made at the first call, so a worker with no interactive actor has none. */
  own(): Promise<string> {
    return this.#once("own", () => this.#add(assembleBuild));
  }

  /** Makes sure that this worker has the build that a checkpoint names. */
  async fetch(build: string): Promise<void> {
    if (existsSync(this.directoryOf(build)) || (await this.own()) === build) return;
    await this.#once(`fetch ${build}`, () =>
      this.#add(async (draft) => {
        await this.#store.restore(build, draft, { signal: AbortSignal.timeout(COPY_TIMEOUT_MS) });
        return build;
      }),
    );
  }

  /** Removes every other build from this worker. Call it before any sandbox starts. */
  async keepOnly(builds: ReadonlySet<string>): Promise<void> {
    for (const name of (await readdir(this.#directory).catch(ignoring("ENOENT"))) ?? [])
      if (!builds.has(name)) await removeTree(join(this.#directory, name));
  }

  /** `fill` makes the directory that it is given, and returns the build's name. */
  async #add(fill: (draft: string) => Promise<string>): Promise<string> {
    await mkdir(this.#directory, { recursive: true, mode: PRIVATE_DIRECTORY });
    const draft = join(this.#directory, `${randomUUID()}.partial`);
    try {
      const build = await fill(draft);
      await rename(draft, this.directoryOf(build)).catch(ignoring("ENOTEMPTY", "EEXIST"));
      return build;
    } finally {
      await removeTree(draft);
    }
  }

  /** A job that fails is tried again by the next caller. */
  #once<Result>(name: string, run: () => Promise<Result>): Promise<Result> {
    const job =
      this.#jobs.get(name) ??
      run().catch((error: unknown) => {
        this.#jobs.delete(name);
        throw error;
      });
    this.#jobs.set(name, job);
    return job as Promise<Result>;
  }
}

async function assembleBuild(directory: string): Promise<string> {
  await installTools(directory, { inUse: false });
  // Node has a directory of its own, since it may have been built against other libraries than the tools.
  await mkdir(join(directory, "node"));
  await installProgram(process.execPath, join(directory, "node"), "node");
  const guest = dirname(createRequire(import.meta.url).resolve("#guest"));
  const isNeeded = (path: string): boolean => !/\.(map|d\.ts)$/.test(path);
  await cp(guest, join(directory, "guest"), { recursive: true, dereference: true, filter: isNeeded });
  await writeFile(join(directory, "guest/package.json"), JSON.stringify({ type: "module" }));

  const hash = createHash("sha256");
  for (const name of (await readdir(directory, { recursive: true })).sort()) {
    const path = join(directory, name);
    // The image's user must be able to run it, whatever the agent's umask.
    await chmod(path, 0o755);
    const stats = await stat(path);
    if (!stats.isFile()) continue;
    hash.update(`${name}\0${stats.size}\0`);
    for await (const chunk of createReadStream(path, { highWaterMark: CHUNK_BYTES }))
      hash.update(chunk as Buffer);
  }
  return `guest-${hash.digest("hex")}`;
}
