import { createHash } from "node:crypto";
import { constants } from "node:fs";
import {
  chmod,
  lchown,
  lstat,
  lutimes,
  mkdir,
  open,
  readdir,
  readlink,
  realpath,
  symlink,
} from "node:fs/promises";
import { join } from "node:path";
import { ignoring, PRIVATE_DIRECTORY, PRIVATE_FILE } from "./files.js";
import { damaged, type Entry, type Manifest } from "./snapshot-manifest.js";

// A snapshot's directory holds a manifest and numbered files, so no name or link of a workload's making
// ever exists in the store.

/** Small files spend their time waiting for fsync, which the disk can do for several at once. */
const COPIES_AT_ONCE = 4;
const CHUNK_BYTES = 256 * 1024;
/** Opening a FIFO that had taken a file's place would block for ever. */
const READ_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

type FileEntry = Extract<Entry, { type: "file" }>;

/** Directories by the name of their part. */
export type Parts = Readonly<Record<string, string>>;

/** Copies trees into a snapshot's directory. Nothing may write to them meanwhile. */
export async function packTrees(
  parts: Parts,
  directory: string,
  signal: AbortSignal,
): Promise<Manifest["parts"]> {
  const packed: Manifest["parts"] = {};
  let blobs = 0;
  for (const [part, root] of Object.entries(parts)) {
    if ((await realpath(root)) !== root) throw new Error(`${root} has been replaced by a link`);
    const entries: Entry[] = (packed[part] = []);
    const paths = [""];
    for (const path of paths) {
      signal.throwIfAborted();
      const source = locate(root, path);
      const stats = await lstat(source);
      const common = {
        path,
        mode: stats.mode & 0o7777,
        uid: stats.uid,
        gid: stats.gid,
        mtimeMs: stats.mtimeMs,
      };
      if (stats.isFile()) {
        entries.push({ ...common, type: "file", blob: blobs++, sha256: "" });
      } else if (stats.isSymbolicLink()) {
        entries.push({ ...common, type: "link", target: await readlink(source, "latin1") });
      } else if (stats.isDirectory()) {
        entries.push({ ...common, type: "directory" });
        for (const name of await readdir(source, "latin1")) paths.push(`${path}/${name}`);
      }
    }
    await forEachFile(entries, async (file) => {
      file.sha256 = await copy(locate(root, file.path), blobPath(directory, file), { signal, sync: true });
    });
  }
  return packed;
}

/** Recreates a tree at `root`, which must not exist, and checks every file. */
export async function unpackTree(
  entries: readonly Entry[],
  directory: string,
  root: string,
  signal: AbortSignal,
): Promise<void> {
  const made = new Set<string>();
  for (const entry of entries) {
    signal.throwIfAborted();
    // Only a directory that was made here is ever written into, so no path or link leads outside.
    const [, parent, name = ""] = /^(.*)\/([^/]+)$/s.exec(entry.path) ?? [];
    const isRoot = entry.path === "" && entry.type === "directory";
    if (!isRoot && (parent === undefined || !made.has(parent) || name === "." || name === ".."))
      throw damaged(directory, `${JSON.stringify(entry.path)} lies outside its directories`);
    const path = locate(root, entry.path);
    if (entry.type === "link") await symlink(Buffer.from(entry.target, "latin1"), path);
    if (entry.type !== "directory") continue;
    await mkdir(path, PRIVATE_DIRECTORY);
    made.add(entry.path);
  }
  await forEachFile(entries, (file) => copyBlob(directory, file, locate(root, file.path), { signal }));
  // Children first, since a directory's own mode may shut the agent out.
  for (const { path, type, mode, uid, gid, mtimeMs } of entries.toReversed()) {
    const target = locate(root, path);
    if (process.getuid?.() === 0) await lchown(target, uid, gid);
    if (type !== "link") await chmod(target, mode);
    await lutimes(target, new Date(mtimeMs), new Date(mtimeMs));
  }
}

/** Copies a snapshot's files to another snapshot directory, and checks them on the way. */
export function copyBlobs(manifest: Manifest, from: string, to: string, signal: AbortSignal): Promise<void> {
  return forEachFile(Object.values(manifest.parts).flat(), (file) =>
    copyBlob(from, file, blobPath(to, file), { signal, sync: true }),
  );
}

interface CopyOptions {
  readonly signal: AbortSignal;
  readonly sync?: boolean;
}

async function copyBlob(
  directory: string,
  file: FileEntry,
  to: string | Buffer,
  options: CopyOptions,
): Promise<void> {
  const sha256 = await copy(blobPath(directory, file), to, options).catch(ignoring("ENOENT"));
  if (sha256 === file.sha256) return;
  const name = Buffer.from(file.path.slice(1), "latin1").toString();
  throw damaged(directory, `the copy of ${name} ${sha256 ? "does not match its checksum" : "is missing"}`);
}

/** Gives the SHA-256 of what it copied. */
async function copy(from: string | Buffer, to: string | Buffer, options: CopyOptions): Promise<string> {
  const hash = createHash("sha256");
  const source = await open(from, READ_FLAGS);
  try {
    const target = await open(to, "wx", PRIVATE_FILE);
    try {
      for await (const chunk of source.createReadStream({ highWaterMark: CHUNK_BYTES, autoClose: false })) {
        options.signal.throwIfAborted();
        hash.update(chunk as Buffer);
        await target.writeFile(chunk as Buffer);
      }
      if (options.sync) await target.sync();
    } finally {
      await target.close();
    }
  } finally {
    await source.close();
  }
  return hash.digest("hex");
}

/** Rejects only once every copy has ended, so that the caller can clean up after them. */
async function forEachFile(
  entries: readonly Entry[],
  work: (file: FileEntry) => Promise<void>,
): Promise<void> {
  const files = entries.filter((entry) => entry.type === "file");
  const failures: unknown[] = [];
  const lane = async (): Promise<void> => {
    for (let file = files.pop(); file && failures.length === 0; file = files.pop()) {
      await work(file).catch((error: unknown) => failures.push(error));
    }
  };
  await Promise.all(Array.from({ length: COPIES_AT_ONCE }, lane));
  if (failures.length > 0) throw failures[0];
}

function blobPath(directory: string, { blob }: FileEntry): string {
  return join(directory, String(blob));
}

function locate(root: string, path: string): Buffer {
  return Buffer.concat([Buffer.from(root), Buffer.from(path, "latin1")]);
}
