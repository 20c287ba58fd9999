import { createHash } from "node:crypto";
import { mkdir, realpath, unlink } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { constants, createBrotliCompress, createBrotliDecompress } from "node:zlib";
import { codeOf, PRIVATE_DIRECTORY } from "../host/files.js";
import { settleAll } from "../host/settle-all.js";
import { checkFile, CHUNK_BYTES, readChecked, type StoredFile, type Transfer, writeChunks } from "./files.js";
import { checkRestorable, listingFlags } from "./listing.js";
import { damaged, type StreamDigest } from "./manifest.js";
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

export function streamFile(part: string, digest: StreamDigest): StoredFile {
  return { ...digest, name: streamName(part), description: `its ${part} stream` };
}

/** Writes the tree at `root` into a snapshot's directory. Nothing may write to the tree meanwhile. */
export async function packStream(
  root: string,
  directory: string,
  part: string,
  { signal, advanced }: Transfer,
): Promise<StreamDigest> {
  if ((await realpath(root)) !== root) throw new Error(`${root} has been replaced by a link`);
  const listing = join(directory, "listing");
  const hash = createHash("sha256");
  let bytes = 0;
  async function* measure(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      hash.update(chunk);
      bytes += chunk.length;
      yield chunk;
    }
  }
  await runTar(root, [...CREATE, ...listingFlags(listing), "."], signal, ({ stdout }) => {
    const params = { [constants.BROTLI_PARAM_QUALITY]: BROTLI_QUALITY };
    const compressor = createBrotliCompress({ chunkSize: CHUNK_BYTES, params });
    const compressing = pipeline(stdout, compressor);
    stdout.on("data", () => advanced?.());
    const writing = writeChunks(join(directory, streamName(part)), measure(compressor));
    return settleAll([writing.finally(() => compressor.destroy()), compressing]);
  });
  await checkRestorable(listing);
  await unlink(listing);
  return { sha256: hash.digest("hex"), bytes };
}

/** Recreates a tree at `root`, which must not exist. */
export async function unpackStream(
  directory: string,
  file: StoredFile,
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
  try {
    await runTar(root, EXTRACT, transfer.signal, ({ stdin }) => {
      const decompressor = createBrotliDecompress({ chunkSize: CHUNK_BYTES });
      return pipeline(readChecked(directory, file, transfer), decompressor, keepTail, stdin);
    });
  } catch (error) {
    // Changed bytes can make tar fail in any way before the checksum is reached, so that is checked first.
    await checkFile(directory, file, transfer);
    if (!isAboutTheArchive(error)) throw error;
    throw damaged(directory, `${file.description} cannot be unpacked safely: ${error.message}`);
  }
  if (!tail.equals(END_MARKER)) throw damaged(directory, `${file.description} is cut short`);
}

function streamName(part: string): string {
  return `${part}.tar.br`;
}

function isAboutTheArchive(error: unknown): error is Error {
  if (error instanceof TarComplaint) return !WORKER_FAULTS.some((fault) => fault.test(error.message));
  // Brotli's codes for input that is malformed, and for input that ends early.
  return /ERROR_FORMAT_|^Z_BUF_ERROR$/.test(codeOf(error));
}
