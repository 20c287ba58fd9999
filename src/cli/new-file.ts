import { existsSync, rmSync } from "node:fs";
import { link, open, rename } from "node:fs/promises";
import { dirname } from "node:path";
import { PRIVATE_FILE, syncDirectory } from "../agent/host/files.js";

export type Write = (bytes: Uint8Array) => Promise<void>;

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Writes a file that only its owner can read. It appears complete and synced or not at all, and never replaces one. */
export async function toNewFile<Result>(
  file: string,
  fill: (write: Write) => Promise<Result>,
): Promise<Result> {
  refuseExisting(file);
  const partial = `${file}.${process.pid}.partial`;
  const handle = await open(partial, "wx", PRIVATE_FILE);
  const abandon = (signal: NodeJS.Signals): void => {
    rmSync(partial, { force: true });
    process.kill(process.pid, signal);
  };
  for (const signal of SIGNALS) process.once(signal, abandon);
  try {
    const result = await fill((bytes) => handle.writeFile(bytes));
    await handle.sync();
    // A link fails rather than replace a file. Only a file system that has no links needs the rename.
    await link(partial, file).catch(() => {
      refuseExisting(file);
      return rename(partial, file);
    });
    await syncDirectory(dirname(file));
    return result;
  } finally {
    for (const signal of SIGNALS) process.off(signal, abandon);
    await handle.close();
    rmSync(partial, { force: true });
  }
}

function refuseExisting(file: string): void {
  if (existsSync(file)) throw new Error(`${file} exists already; name a new file`);
}
