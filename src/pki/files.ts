import { type FileHandle, open, readFile, realpath, rename, rm, stat } from "node:fs/promises";

export const SECRET_MODE = 0o600;
export const PUBLIC_MODE = 0o644;

/** Undefined if there is no such file. */
export async function readIfPresent(path: string): Promise<string | undefined> {
  try {
    return await readFile(path, "utf8");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

/** Never replaces a file, and leaves none behind if it fails. */
export function createFile(path: string, text: string, mode: number): Promise<void> {
  return writeNew(path, mode, `${path} exists already, and is left as it is`, (file) => file.writeFile(text));
}

/**
 * Replaces a file in one step, keeping its mode and owner, so that a reader sees the old text or the new.
 * The new text is made under a lock, so that two commands that run at once cannot lose a change.
 */
export async function replaceFile(link: string, make: () => Promise<string>): Promise<void> {
  const path = await realpath(link);
  const { mode, uid, gid } = await stat(path);
  const lock = `${path}.lock`;
  await writeNew(
    lock,
    SECRET_MODE,
    `${lock} exists; if no other berth command is running, remove it`,
    async (file) => {
      await file.writeFile(await make());
      await file.chown(uid, gid);
      await file.chmod(mode);
    },
  );
  await rename(lock, path);
}

async function writeNew(
  path: string,
  mode: number,
  ifTaken: string,
  write: (file: FileHandle) => Promise<void>,
): Promise<void> {
  const file = await open(path, "wx", mode).catch((error: unknown) => {
    throw (error as NodeJS.ErrnoException).code === "EEXIST" ? new Error(ifTaken) : error;
  });
  try {
    await write(file);
    await file.sync();
  } catch (error) {
    await rm(path);
    throw error;
  } finally {
    await file.close();
  }
}
