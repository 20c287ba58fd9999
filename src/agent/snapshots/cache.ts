import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { link, lstat, mkdir, open, readdir } from "node:fs/promises";
import { join } from "node:path";
import { LRUCache } from "lru-cache";
import { PRIVATE_DIRECTORY, PRIVATE_FILE, removeTree } from "../host/files.js";
import { forEachAtOnce } from "../host/for-each-at-once.js";
import { succeeds } from "../host/succeeds.js";
import { WorkQueue } from "../host/work-queue.js";
import { CHUNK_BYTES } from "./files.js";
import type { Transfer } from "./storage/storage.js";
import { unpackStream } from "./streams.js";

const ENTRIES_MAX = 4096;
/** A sweep reaches only one agent. This bounds how long the others keep the data of a deleted actor. */
const UNUSED_MS_MAX = 24 * 60 * 60_000;

/** One part of one durable snapshot. */
export interface CacheKey {
  readonly uuid: string;
  readonly part: string;
}

interface Entry extends CacheKey {
  readonly path: string;
  /** Whether it is the files themselves, and not their stream. */
  readonly unpacked: boolean;
}

/**
 * Local copies of durable snapshots, of which the least recently used go first. No failure of the cache fails a save
 * or a restore. Nothing in it is synced, so it starts empty.
 */
export class SnapshotCache {
  readonly #directory: string;
  readonly #bytesMax: number;
  readonly #entries: LRUCache<string, Entry>;
  /** So that forks which start together download their snapshot once. */
  readonly #downloads = new Map<string, WorkQueue>();
  /** Held by copies that are not finished. */
  #reservedBytes = 0;

  private constructor(directory: string, bytesMax: number) {
    this.#directory = directory;
    this.#bytesMax = bytesMax;
    this.#entries = new LRUCache({
      max: ENTRIES_MAX,
      maxSize: bytesMax,
      ttl: UNUSED_MS_MAX,
      ttlAutopurge: true,
      updateAgeOnGet: true,
      dispose: ({ path }) => void discard(path),
    });
  }

  /** Undefined for a size of 0. */
  static async open(directory: string, bytesMax: number): Promise<SnapshotCache | undefined> {
    await removeTree(directory);
    if (bytesMax === 0) return undefined;
    await mkdir(directory, PRIVATE_DIRECTORY);
    return new SnapshotCache(directory, bytesMax);
  }

  /** Recreates a part at `root` from its copy, or else with `download`, which should keep one. */
  async restore(
    key: CacheKey,
    root: string,
    transfer: Transfer,
    download: (transfer: Transfer) => Promise<void>,
  ): Promise<void> {
    const id = idOf(key);
    if (!this.#entries.has(id)) {
      const queue = this.#downloads.get(id) ?? new WorkQueue(1);
      this.#downloads.set(id, queue);
      const downloading = queue.run(transfer, async (advanced) => {
        if (this.#entries.has(id)) return false;
        await download({ signal: transfer.signal, advanced });
        return true;
      });
      void queue.idle().then(() => this.#downloads.delete(id));
      if (await downloading) return;
    }
    if (!(await this.#restoreCopy(id, root, transfer))) await download(transfer);
  }

  /** Passes a stream on, and keeps a copy if it ends well. */
  async *keepStream(key: CacheKey, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    const path = join(this.#directory, randomUUID());
    const file = await open(path, "wx", PRIVATE_FILE).catch(() => undefined);
    let bytes = 0;
    let copying = file !== undefined;
    let whole = false;
    try {
      for await (const chunk of chunks) {
        let written: Promise<boolean> | undefined;
        if (file && copying && this.#makeRoom(chunk.length, bytes)) {
          bytes += chunk.length;
          this.#reservedBytes += chunk.length;
          // Not awaited yet, so that the copy is written while the reader works on the chunk.
          written = succeeds(file.writeFile(chunk));
        }
        yield chunk;
        copying = (await written) ?? false;
      }
      whole = copying;
    } finally {
      await file?.close().catch(() => (whole = false));
      this.#reservedBytes -= bytes;
      if (whole) this.#add({ ...key, path, unpacked: false }, bytes);
      else await discard(path);
    }
  }

  /** Keeps hard links to the files directly in `root`, so nothing may ever write to those files. */
  async keepFiles(key: CacheKey, root: string): Promise<void> {
    const path = join(this.#directory, randomUUID());
    const bytes = await linkFiles(root, path).catch(() => Infinity);
    if (this.#makeRoom(bytes, 0)) this.#add({ ...key, path, unpacked: true }, bytes);
    else await discard(path);
  }

  forget(uuid: string): void {
    for (const entry of [...this.#entries.values()])
      if (entry.uuid === uuid) this.#entries.delete(idOf(entry));
  }

  async #restoreCopy(id: string, root: string, transfer: Transfer): Promise<boolean> {
    const entry = this.#entries.get(id);
    if (!entry) return false;
    try {
      await (entry.unpacked
        ? linkFiles(entry.path, root)
        : unpackStream(chunksOf(entry.path), root, transfer));
      return true;
    } catch {
      transfer.signal.throwIfAborted();
      this.#entries.delete(id);
      await removeTree(root);
      return false;
    }
  }

  /** Evicts until a copy can grow by `bytes`. One copy may take half of the cache, so it cannot push out all the rest. */
  #makeRoom(bytes: number, bytesSoFar: number): boolean {
    if (bytesSoFar + bytes > this.#bytesMax / 2) return false;
    while (this.#entries.calculatedSize + this.#reservedBytes + bytes > this.#bytesMax)
      if (!this.#entries.pop()) return false;
    return true;
  }

  #add(entry: Entry, bytes: number): void {
    this.#entries.set(idOf(entry), entry, { size: Math.max(bytes, 1) });
  }
}

function idOf({ uuid, part }: CacheKey): string {
  return `${uuid}/${part}`;
}

/** The file is opened only when it is read. Otherwise its error could come before anything listens. */
async function* chunksOf(path: string): AsyncGenerator<Buffer> {
  yield* createReadStream(path, { highWaterMark: CHUNK_BYTES });
}

/** Gives their size. */
async function linkFiles(from: string, to: string): Promise<number> {
  const sizes: number[] = [];
  await mkdir(to, PRIVATE_DIRECTORY);
  await forEachAtOnce(await readdir(from), async (name) => {
    await link(join(from, name), join(to, name));
    sizes.push((await lstat(join(to, name))).size);
  });
  return sizes.reduce((sum, size) => sum + size, 0);
}

/** What cannot be removed goes when the cache is next opened. */
function discard(path: string): Promise<boolean> {
  return succeeds(removeTree(path));
}
