import { mkdir, open, readdir, rename, rmdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import {
  ignoring,
  PRIVATE_DIRECTORY,
  PRIVATE_FILE,
  removeTree,
  syncDirectory,
  writeSynced,
} from "../../host/files.js";
import { CHUNK_BYTES } from "../files.js";
import {
  type Folder,
  type ListedFolder,
  MANIFEST_FILE,
  type OpenFile,
  PARTIAL,
  type PutFile,
  type Storage,
  type Transfer,
} from "./storage.js";
import { checkStoreId, openStoreId } from "./store-id.js";

/**
 * A large file is synced in steps of this size. A sync reports no progress, so one long sync would look like
 * a hung disk.
 */
const UNSYNCED_BYTES_MAX = 256 * 2 ** 20;

/** A directory that every worker mounts. */
export class DirectoryStorage implements Storage {
  readonly id: string;
  readonly #root: string;

  private constructor(id: string, root: string) {
    this.id = id;
    this.#root = root;
  }

  static async open(root: string): Promise<DirectoryStorage> {
    await mkdir(root, { recursive: true, mode: PRIVATE_DIRECTORY });
    return new DirectoryStorage(await openStoreId(root), resolve(root));
  }

  check(): Promise<void> {
    return checkStoreId(this.#root, this.id);
  }

  folder(path: string): Folder {
    return new DirectoryFolder(this.#root, path);
  }

  async names(parent: string): Promise<string[]> {
    return (await this.#read(parent))?.directories ?? [];
  }

  async *list(parent: string, transfer: Transfer, after = ""): AsyncGenerator<ListedFolder> {
    yield* this.#walk(parent, await this.names(parent), transfer, after);
  }

  async *#walk(
    parent: string,
    names: string[],
    transfer: Transfer,
    after: string,
  ): AsyncGenerator<ListedFolder> {
    // With the slash, a folder's place in the order is also that of everything in it.
    for (const slashed of names.map((name) => `${join(parent, name)}/`).sort()) {
      if (slashed <= `${after}/` && !after.startsWith(slashed)) continue;
      transfer.signal.throwIfAborted();
      const path = slashed.slice(0, -1);
      const inside = await this.#read(path);
      if (inside?.directories.length) yield* this.#walk(path, inside.directories, transfer, after);
      else if (inside) yield { path, partial: path.endsWith(PARTIAL) || !inside.hasManifest };
    }
  }

  async #read(path: string): Promise<{ directories: string[]; hasManifest: boolean } | undefined> {
    // At the top of a file system, only root may read this one.
    if (path === "lost+found") return undefined;
    const entries = await readdir(join(this.#root, path), { withFileTypes: true }).catch(ignoring("ENOENT"));
    return (
      entries && {
        directories: entries.filter((entry) => entry.isDirectory()).map(({ name }) => name),
        hasManifest: entries.some(({ name }) => name === MANIFEST_FILE),
      }
    );
  }
}

export class DirectoryFolder implements Folder {
  readonly location: string;
  readonly uri: string;
  readonly #root: string;
  /** Those between the root and the folder, innermost first. */
  readonly #parents: string[] = [];

  constructor(root: string, path: string) {
    this.location = join(root, path);
    this.uri = pathToFileURL(this.location).href;
    this.#root = root;
    for (let parent = dirname(path); parent !== "."; parent = dirname(parent))
      this.#parents.push(join(root, parent));
  }

  async read(name: string): Promise<OpenFile | undefined> {
    const file = await open(join(this.location, name)).catch(ignoring("ENOENT", "ENOTDIR"));
    if (!file) return undefined;
    try {
      const { size, mtimeMs } = await file.stat();
      const content = file.createReadStream({ highWaterMark: CHUNK_BYTES });
      return { bytes: size, modifiedMs: Math.floor(mtimeMs), content };
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  /** The folder gets its name only when it is whole and on the disk, so a crash leaves all or none. */
  async write(fill: (put: PutFile) => Promise<string>, { signal }: Transfer): Promise<void> {
    const partial = this.location + PARTIAL;
    await removeTree(partial);
    await mkdir(partial, { recursive: true, mode: PRIVATE_DIRECTORY });
    try {
      const manifest = await fill((name, chunks) => writeChunks(join(partial, name), chunks));
      await writeSynced(join(partial, MANIFEST_FILE), manifest);
      await syncDirectory(partial);
      signal.throwIfAborted();
      await rename(partial, this.location);
    } catch (error) {
      // The first error is the one to report, and a later sweep removes whatever is left.
      await this.#removeAndPrune(partial).catch(() => undefined);
      throw error;
    }
    for (const above of [...this.#parents, this.#root]) await syncDirectory(above);
  }

  async remove(): Promise<void> {
    await removeTree(this.location + PARTIAL);
    await this.#removeAndPrune(this.location);
  }

  /** Also removes the parents that this empties, except an outermost one such as `streams`, which all actors share. */
  async #removeAndPrune(path: string): Promise<void> {
    await removeTree(path);
    for (const parent of this.#parents.length > 1 ? this.#parents.slice(0, -1) : this.#parents)
      await rmdir(parent).catch(ignoring("ENOENT", "ENOTEMPTY"));
  }
}

/** Creates a file, and returns once its bytes are on the disk. */
async function writeChunks(path: string, chunks: AsyncIterable<Buffer>): Promise<void> {
  const file = await open(path, "wx", PRIVATE_FILE);
  try {
    let unsyncedBytes = 0;
    for await (const chunk of chunks) {
      await file.writeFile(chunk);
      unsyncedBytes += chunk.length;
      if (unsyncedBytes < UNSYNCED_BYTES_MAX) continue;
      await file.datasync();
      unsyncedBytes = 0;
    }
    await file.sync();
  } finally {
    await file.close();
  }
}
