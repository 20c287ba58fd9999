import { randomUUID } from "node:crypto";
import { chmod, lstat, open, readdir, readFile, rename, rmdir, unlink } from "node:fs/promises";
import { forEachAtOnce } from "./for-each-at-once.js";

/** Snapshots and durable directories hold whatever a workload holds, its secrets too. */
export const PRIVATE_DIRECTORY = 0o700;
export const PRIVATE_FILE = 0o600;
/** A directory this far below the root is moved up before it is removed, since Linux refuses a path of 4,096 bytes. */
const DEPTH_BYTES_MAX = 2048;

export function codeOf(error: unknown): string {
  return (error as NodeJS.ErrnoException | undefined)?.code ?? "";
}

/** For `catch`: turns the given system errors into undefined. */
export function ignoring(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!codes.includes(codeOf(error))) throw error;
    return undefined;
  };
}

/** Checks an id from the server before it becomes part of a path, since such paths are later removed. */
export function fileName(id: string): string {
  if (!/^\w[\w.-]*$/.test(id)) throw new Error(`${JSON.stringify(id)} is not safe as a file name`);
  return id;
}

/** A small text file, without the space around its text. Undefined if there is no such file. */
export async function readTrimmed(path: string): Promise<string | undefined> {
  return (await readFile(path, "utf8").catch(ignoring("ENOENT")))?.trim();
}

/** Creates a file, and returns once its bytes are on the disk. Its name is not, until `syncDirectory`. */
export async function writeSynced(path: string, content: string): Promise<void> {
  const file = await open(path, "w", PRIVATE_FILE);
  try {
    await file.writeFile(content);
    await file.sync();
  } finally {
    await file.close();
  }
}

export async function syncDirectory(path: string): Promise<void> {
  const directory = await open(path, "r");
  await directory.sync().finally(() => directory.close());
}

/** Removes a tree without following links. Unlike `rm`, it copes with read-only directories and very deep trees. */
export async function removeTree(path: string | Buffer): Promise<void> {
  const stats = await lstat(path).catch(ignoring("ENOENT"));
  if (!stats) return;
  if (!stats.isDirectory()) return unlink(path).catch(ignoring("ENOENT"));
  const root = Buffer.from(path);
  const levels: Buffer[][] = [];
  for (let level: Buffer[] = [root]; level.length > 0;) {
    levels.push(level);
    const below: Buffer[][] = [];
    await forEachAtOnce(level, async (directory) => {
      below.push((await removeFilesIn(directory, root).catch(ignoring("ENOENT"))) ?? []);
    });
    level = below.flat();
  }
  for (const level of levels.reverse())
    await forEachAtOnce(level, (directory) => rmdir(directory).catch(ignoring("ENOENT")));
}

/**
 * Empties a directory of files, and gives its subdirectories. One whose path has grown too long is first
 * moved up into `root`.
 */
async function removeFilesIn(directory: Buffer, root: Buffer): Promise<Buffer[]> {
  const { mode } = await lstat(directory);
  if ((mode & PRIVATE_DIRECTORY) !== PRIVATE_DIRECTORY) await chmod(directory, PRIVATE_DIRECTORY);
  if (directory.length - root.length > DEPTH_BYTES_MAX) {
    const moved = pathIn(root, Buffer.from(randomUUID()));
    await rename(directory, moved);
    return [moved];
  }
  const entries = await readdir(directory, { encoding: "buffer", withFileTypes: true });
  await forEachAtOnce(
    entries.filter((entry) => !entry.isDirectory()),
    ({ name }) => unlink(pathIn(directory, name)).catch(ignoring("ENOENT")),
  );
  return entries.filter((entry) => entry.isDirectory()).map(({ name }) => pathIn(directory, name));
}

function pathIn(directory: Buffer, name: Buffer): Buffer {
  return Buffer.concat([directory, Buffer.from("/"), name]);
}
