import { chmod, lstat, open, readdir, rmdir, unlink } from "node:fs/promises";

/** Snapshots and durable directories hold whatever a workload holds, its secrets too. */
export const PRIVATE_DIRECTORY = 0o700;
export const PRIVATE_FILE = 0o600;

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

/** Ids come from the server, and become parts of paths that are later removed. */
export function fileName(id: string): string {
  if (!/^\w[\w.-]*$/.test(id)) throw new Error(`${JSON.stringify(id)} is not safe as a file name`);
  return id;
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

/** Follows no link. Unlike `rm`, it gets past the read-only directories that some tools leave. */
export async function removeTree(path: string | Buffer): Promise<void> {
  const stats = await lstat(path).catch(ignoring("ENOENT"));
  if (!stats) return;
  if (!stats.isDirectory()) return unlink(path).catch(ignoring("ENOENT"));
  if ((stats.mode & PRIVATE_DIRECTORY) !== PRIVATE_DIRECTORY) await chmod(path, PRIVATE_DIRECTORY);
  for (const name of (await readdir(path, "buffer").catch(ignoring("ENOENT"))) ?? []) {
    await removeTree(Buffer.concat([Buffer.from(path), Buffer.from("/"), name]));
  }
  await rmdir(path).catch(ignoring("ENOENT"));
}
