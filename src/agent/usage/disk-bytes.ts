import { spawn } from "node:child_process";
import { once } from "node:events";
import { stat, statfs } from "node:fs/promises";
import { createInterface } from "node:readline";
import type { DiskSpace } from "../driver.js";
import { forEachAtOnce } from "../host/for-each-at-once.js";
import { toolEnvironment } from "../host/run-tool.js";

/** The unit of a file's `st_blocks`. */
const BLOCK_BYTES = 512;

/** The size of the disk that holds `path`, and what is free for a user who is not root. */
export async function diskSpaceAt(path: string): Promise<DiskSpace> {
  const { bsize, bavail, blocks } = await statfs(path);
  return { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
}

/** The disk that some trees take. A hole counts as nothing, a hard link once, and no symbolic link is followed. */
export async function bytesOfTrees(trees: readonly string[], signal: AbortSignal): Promise<number> {
  const lines = await linesFrom("du", ["-skxc", "--", ...trees], signal);
  const kibibytes = /^(\d+)\ttotal$/.exec(lines.at(-1) ?? "")?.[1];
  if (kibibytes === undefined) throw new Error("du gave no total");
  return 1024 * Number(kibibytes);
}

/**
 * The disk that deleted files still take because these processes hold them open. Only those on the file systems of
 * `places` count, and none whose path began with `except`.
 */
export async function bytesOfDeletedFiles(
  pids: readonly number[],
  { places, except }: { places: readonly string[]; except: string },
  signal: AbortSignal,
): Promise<number> {
  if (pids.length === 0) return 0;
  const devices = await Promise.all(places.map(async (path) => (await stat(path)).dev));
  const deleted = ["-maxdepth", "1", "-lname", "* (deleted)", "!", "-lname", `${except}*`];
  const links = await linesFrom("find", [...pids.map((pid) => `/proc/${pid}/fd`), ...deleted], signal);
  const blocksByInode = new Map<number, number>();
  await forEachAtOnce(links, async (link) => {
    signal.throwIfAborted();
    const file = await stat(link).catch(() => undefined);
    if (file?.nlink === 0 && devices.includes(file.dev)) blocksByInode.set(file.ino, file.blocks);
  });
  return BLOCK_BYTES * [...blocksByInode.values()].reduce((sum, blocks) => sum + blocks, 0);
}

/** Unlike `runTool` it ignores the exit status, which is 1 whenever a file or a process has gone in mid-count. */
async function linesFrom(program: string, args: readonly string[], signal: AbortSignal): Promise<string[]> {
  signal.throwIfAborted();
  const child = spawn(program, args, { env: toolEnvironment(), signal, stdio: ["ignore", "pipe", "ignore"] });
  await once(child, "spawn");
  const lines: string[] = [];
  createInterface(child.stdout).on("line", (line) => lines.push(line));
  await once(child, "close");
  return lines;
}
