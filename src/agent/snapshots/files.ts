import { createHash } from "node:crypto";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import type { Task } from "../driver.js";
import { ignoring, PRIVATE_FILE } from "../host/files.js";
import { damaged } from "./manifest.js";

/** Large enough that the cost of a call is small beside that of its bytes. */
export const CHUNK_BYTES = 256 * 1024;
/**
 * A large file is synced in steps of this size. A sync reports no progress, so one long sync would look like
 * a hung disk.
 */
const UNSYNCED_BYTES_MAX = 256 * 2 ** 20;

/** A copy's abort signal, and its callback for progress. */
export type Transfer = Pick<Task, "signal" | "advanced">;

/** A file in a snapshot's directory, as the manifest describes it. */
export interface StoredFile {
  readonly name: string;
  /** How an error message refers to it. */
  readonly description: string;
  readonly sha256: string;
  readonly bytes?: number;
}

/** Gives a file's chunks. A wrong checksum is thrown after the last, so trust none of them before that. */
export async function* readChecked(
  directory: string,
  { name, description, sha256, bytes }: StoredFile,
  { signal, advanced }: Transfer,
): AsyncGenerator<Buffer> {
  signal.throwIfAborted();
  const file = await open(join(directory, name)).catch(ignoring("ENOENT"));
  if (!file) throw damaged(directory, `${description} is missing`);
  try {
    const { size } = await file.stat();
    if (bytes !== undefined && size !== bytes)
      throw damaged(directory, `${description} has ${size} bytes instead of ${bytes}`);
    const hash = createHash("sha256");
    const chunks = file.createReadStream({ highWaterMark: CHUNK_BYTES, autoClose: false });
    for await (const chunk of chunks as AsyncIterable<Buffer>) {
      signal.throwIfAborted();
      advanced?.();
      hash.update(chunk);
      yield chunk;
    }
    if (hash.digest("hex") !== sha256) throw damaged(directory, `${description} does not match its checksum`);
  } finally {
    await file.close();
  }
}

/** Rejects if a file is not as the manifest describes it. */
export function checkFile(directory: string, file: StoredFile, transfer: Transfer): Promise<void> {
  return finished(Readable.from(readChecked(directory, file, transfer)).resume());
}

/** Creates a file, and returns once its bytes are on the disk. */
export async function writeChunks(path: string, chunks: AsyncIterable<Buffer>): Promise<void> {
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
