import { createHash } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, realpath } from "node:fs/promises";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { constants, createBrotliCompress, createBrotliDecompress } from "node:zlib";
import { codeOf, PRIVATE_DIRECTORY, PRIVATE_FILE } from "../host/files.js";
import { settleAll } from "../host/settle-all.js";
import { checkFile, CHUNK_BYTES, readChecked, type StoredFile } from "./files.js";
import { damaged, type StreamDigest } from "./manifest.js";
import type { Folder, PutFile, Transfer } from "./storage/storage.js";
import { faultInListing, LISTING_FLAGS } from "./tar-listing.js";
import { runTar, TarComplaint } from "./tar.js";

// Format 2 keeps each part of a snapshot as one tar archive, compressed with Brotli.

/** At this quality Brotli packs about as well as gzip's fastest level, in a third of the time or less. */
const BROTLI_QUALITY = 1;
/**
 * Ends every archive. tar does not require it, so the agent checks for it to notice an archive that is cut
 * between two files.
 */
const END_MARKER = Buffer.alloc(1024);

const CREATE = ["--create", "--format=posix", "--pax-option=delete=atime,delete=ctime", "--sparse"];
/**
 * tar writes nothing outside a directory that starts empty: it complains of absolute names and of `..`, and
 * makes the links that could lead outside last. `--ignore-zeros` has it read its input to the end.
 */
const EXTRACT = ["--extract", "--same-permissions", "--ignore-zeros"];

/** The endings of the complaints that are about this worker. Any other is about the archive. */
const WORKER_FAULTS = [
  "No space left on device",
  "Disk quota exceeded",
  "Wrote only \\d+ of \\d+ bytes?",
  "File too large",
  "Read-only file system",
  "Input/output error",
  "Structure needs cleaning",
  "Stale file handle",
  "(Operation n|N)ot supported",
  "Operation not permitted",
  "Permission denied",
  "Cannot change ownership .*",
  "Too many links",
  "Too many open files( in system)?",
  "Cannot allocate memory",
  "memory exhausted",
  "XATTR support is not available",
].map((ending) => new RegExp(`: ${ending}$`));

/** A directory, or the archive that `archiveTree` has made of one. */
export type PartSource = string | { readonly archive: string };

class CutShort extends Error {}

export function streamFile(part: string, digest: StreamDigest): StoredFile {
  return { ...digest, name: streamName(part), description: `its ${part} stream` };
}

/**
 * Copies the tree at `root` into one local file. That is much quicker than packing it, or than copying its
 * files one by one, so a workload need be frozen only for this step.
 */
export async function archiveTree(root: string, archive: string, transfer: Transfer): Promise<PartSource> {
  await readTree(root, transfer, (tar) =>
    pipeline(tar, createWriteStream(archive, { mode: PRIVATE_FILE, highWaterMark: 4 * CHUNK_BYTES })),
  );
  return { archive };
}

/** Puts a part's stream into a snapshot's folder. Nothing may write to the source meanwhile. */
export async function packStream(
  source: PartSource,
  part: string,
  put: PutFile,
  transfer: Transfer,
): Promise<StreamDigest> {
  const hash = createHash("sha256");
  let bytes = 0;
  async function* measure(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      transfer.signal.throwIfAborted();
      transfer.advanced?.();
      hash.update(chunk);
      bytes += chunk.length;
      yield chunk;
    }
  }
  function compress(tar: Readable): Promise<void> {
    const params = { [constants.BROTLI_PARAM_QUALITY]: BROTLI_QUALITY };
    const compressor = createBrotliCompress({ chunkSize: CHUNK_BYTES, params });
    const compressing = pipeline(tar, compressor);
    const writing = put(streamName(part), measure(compressor));
    return settleAll([writing.finally(() => compressor.destroy()), compressing]);
  }
  if (typeof source === "string") await readTree(source, transfer, compress);
  else await compress(createReadStream(source.archive, { highWaterMark: CHUNK_BYTES }));
  return { sha256: hash.digest("hex"), bytes };
}

/** Recreates a tree at `root`, which must not exist, from a snapshot's stream. `tap` may copy the stream on its way. */
export async function restoreStream(
  folder: Folder,
  file: StoredFile,
  root: string,
  transfer: Transfer,
  tap = (chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> => chunks,
): Promise<void> {
  let readFailure: Error | undefined;
  async function* read(): AsyncGenerator<Buffer> {
    try {
      yield* readChecked(folder, file, transfer);
    } catch (error) {
      readFailure = error as Error;
      throw error;
    }
  }
  try {
    await unpackStream(tap(read()), root, transfer);
  } catch (error) {
    // When its input breaks off, tar may complain of that first, but the archive is not to blame.
    if (readFailure) throw readFailure;
    // Changed bytes can make tar fail in any way before the checksum is reached, so that is checked first.
    await checkFile(folder, file, transfer);
    if (error instanceof CutShort) throw damaged(folder, `${file.description} is cut short`);
    if (!isAboutTheArchive(error)) throw error;
    throw damaged(folder, `${file.description} cannot be unpacked safely: ${error.message}`);
  }
}

/** Recreates a tree at `root`, which must not exist. */
export async function unpackStream(
  stream: AsyncIterable<Buffer>,
  root: string,
  transfer: Transfer,
): Promise<void> {
  await mkdir(root, PRIVATE_DIRECTORY);
  let tail = Buffer.alloc(0);
  async function* keepTail(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      transfer.advanced?.();
      tail = Buffer.concat([tail, chunk.subarray(-END_MARKER.length)]).subarray(-END_MARKER.length);
      yield chunk;
    }
  }
  await runTar(root, EXTRACT, transfer.signal, ({ stdin }) =>
    pipeline(stream, createBrotliDecompress({ chunkSize: CHUNK_BYTES }), keepTail, stdin),
  );
  if (!tail.equals(END_MARKER)) throw new CutShort("the archive is cut short");
}

async function readTree(
  root: string,
  { signal, advanced }: Transfer,
  drain: (tar: Readable) => Promise<void>,
): Promise<void> {
  if ((await realpath(root)) !== root) throw new Error(`${root} has been replaced by a link`);
  const move = ({ stdout }: { stdout: Readable }): Promise<void> => {
    const draining = drain(stdout);
    stdout.on("data", () => advanced?.());
    return draining;
  };
  await runTar(root, [...CREATE, ...LISTING_FLAGS, "."], signal, move, faultInListing);
}

function streamName(part: string): string {
  return `${part}.tar.br`;
}

function isAboutTheArchive(error: unknown): error is Error {
  if (error instanceof TarComplaint) return !WORKER_FAULTS.some((fault) => fault.test(error.message));
  // Brotli's codes for input that is malformed, and for input that ends early.
  return /ERROR_FORMAT_|^Z_BUF_ERROR$/.test(codeOf(error));
}
