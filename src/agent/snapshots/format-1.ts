import { chmod, lchown, lutimes, mkdir, symlink, writeFile } from "node:fs/promises";
import { PRIVATE_DIRECTORY, PRIVATE_FILE } from "../host/files.js";
import { forEachAtOnce } from "../host/for-each-at-once.js";
import { readChecked, type StoredFile } from "./files.js";
import { damaged, type Entry } from "./manifest.js";
import type { Folder, Transfer } from "./storage/storage.js";

// Format 1 is what Berth 0.1 wrote: the manifest lists every entry, and each file's content is a numbered file.

/** The numbered files that hold a tree's content, each with the path that it is restored to. */
export function numberedFiles(entries: readonly Entry[]): (StoredFile & { path: string })[] {
  return entries
    .filter((entry) => entry.type === "file")
    .map(({ path, blob, sha256 }) => {
      const description = `the copy of ${Buffer.from(path.slice(1), "latin1").toString()}`;
      return { name: String(blob), description, sha256, path };
    });
}

/** Recreates a tree at `root`, which must not exist, and checks every file. */
export async function unpackTree(
  folder: Folder,
  entries: readonly Entry[],
  root: string,
  transfer: Transfer,
): Promise<void> {
  const made = new Set<string>();
  for (const entry of entries) {
    transfer.signal.throwIfAborted();
    transfer.advanced?.();
    // Only a directory that was made here is ever written into, so no path or link leads outside.
    const [, parent, name = ""] = /^(.*)\/([^/]+)$/s.exec(entry.path) ?? [];
    const isRoot = entry.path === "" && entry.type === "directory";
    if (!isRoot && (parent === undefined || !made.has(parent) || name === "." || name === ".."))
      throw damaged(folder, `${JSON.stringify(entry.path)} lies outside its directories`);
    const path = locate(root, entry.path);
    if (entry.type === "link") await symlink(Buffer.from(entry.target, "latin1"), path);
    if (entry.type !== "directory") continue;
    await mkdir(path, PRIVATE_DIRECTORY);
    made.add(entry.path);
  }
  await forEachAtOnce(numberedFiles(entries), (file) =>
    writeFile(locate(root, file.path), readChecked(folder, file, transfer), {
      flag: "wx",
      mode: PRIVATE_FILE,
    }),
  );
  // Children first, since a directory's own mode may shut the agent out.
  for (const { path, type, mode, uid, gid, mtimeMs } of entries.toReversed()) {
    transfer.advanced?.();
    const target = locate(root, path);
    if (process.getuid?.() === 0) await lchown(target, uid, gid);
    if (type !== "link") await chmod(target, mode);
    await lutimes(target, new Date(mtimeMs), new Date(mtimeMs));
  }
}

function locate(root: string, path: string): Buffer {
  return Buffer.concat([Buffer.from(root), Buffer.from(path, "latin1")]);
}
