import type { IncomingMessage } from "node:http";
import { GuestError, invalid } from "../errors.js";
import { header } from "../rpc.js";

// The `X-Metadata-*` headers of uploads. Node cannot set extended attributes, so they are kept in memory, by path.

export type Metadata = Readonly<Record<string, string>>;

const PREFIX = "x-metadata-";
const KEY_BYTES_MAX = 246;
const FILE_BYTES_MAX = 4096;
/** With the limit for one file, this keeps the whole to 16 MiB. */
const FILES_MAX = 4096;

const byPath = new Map<string, Metadata>();

export function metadataIn(request: IncomingMessage): Metadata | undefined {
  const pairs = Object.keys(request.headers)
    .filter((name) => name.startsWith(PREFIX))
    .map((name) => [name.slice(PREFIX.length), header(request, name)] as const);
  if (pairs.some(([key, value]) => !key || key.length > KEY_BYTES_MAX || /[^ -~]/.test(value)))
    throw invalid(
      `a metadata key must have 1 to ${KEY_BYTES_MAX} bytes, and its value must be printable ASCII`,
    );
  if (pairs.flat().join("").length > FILE_BYTES_MAX)
    throw invalid(`a file's metadata must have at most ${FILE_BYTES_MAX} bytes`);
  return pairs.length > 0 ? Object.fromEntries(pairs) : undefined;
}

export function metadataOf(path: string): Metadata | undefined {
  return byPath.get(path);
}

export function checkRoomForMetadata(path: string): void {
  if (byPath.size >= FILES_MAX && !byPath.has(path))
    throw new GuestError("resource_exhausted", `at most ${FILES_MAX} files can have metadata`);
}

export function setMetadata(path: string, metadata: Metadata | undefined): void {
  byPath.delete(path);
  if (!metadata) return;
  checkRoomForMetadata(path);
  byPath.set(path, metadata);
}

/** Moves the metadata of `source` and all below it. With no destination, it is forgotten. */
export function moveMetadata(source: string, destination?: string): void {
  for (const [path, metadata] of [...byPath]) {
    if (path !== source && !path.startsWith(`${source}/`)) continue;
    byPath.delete(path);
    if (destination) byPath.set(destination + path.slice(source.length), metadata);
  }
}
