import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { damaged } from "./manifest.js";
import type { Folder, Transfer } from "./storage/storage.js";

/** Large enough that the cost of a call is small beside that of its bytes. */
export const CHUNK_BYTES = 256 * 1024;

/** A file in a snapshot's folder, as the manifest describes it. */
export interface StoredFile {
  readonly name: string;
  /** How an error message refers to it. */
  readonly description: string;
  readonly sha256: string;
  readonly bytes?: number;
}

/** Gives a file's chunks. A wrong checksum is thrown after the last, so trust none of them before that. */
export async function* readChecked(
  folder: Folder,
  { name, description, sha256, bytes }: StoredFile,
  transfer: Transfer,
): AsyncGenerator<Buffer> {
  transfer.signal.throwIfAborted();
  const file = await folder.read(name, transfer);
  if (!file) throw damaged(folder, `${description} is missing`);
  try {
    if (bytes !== undefined && file.bytes !== bytes)
      throw damaged(folder, `${description} has ${file.bytes} bytes instead of ${bytes}`);
    const hash = createHash("sha256");
    for await (const chunk of file.content as AsyncIterable<Buffer>) {
      transfer.signal.throwIfAborted();
      transfer.advanced?.();
      hash.update(chunk);
      yield chunk;
    }
    if (hash.digest("hex") !== sha256) throw damaged(folder, `${description} does not match its checksum`);
  } finally {
    file.content.destroy();
  }
}

/** Rejects if a file is not as the manifest describes it. */
export function checkFile(folder: Folder, file: StoredFile, transfer: Transfer): Promise<void> {
  return finished(Readable.from(readChecked(folder, file, transfer)).resume());
}
