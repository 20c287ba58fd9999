import { randomUUID } from "node:crypto";
import { link, unlink } from "node:fs/promises";
import { join } from "node:path";
import { SandboxFailure } from "../../driver.js";
import { ignoring, readTrimmed, syncDirectory, writeSynced } from "../../host/files.js";
import { ID_FILE } from "./storage.js";

// A store is identified by a file inside it, since hosts may mount one store at two paths, or two stores at one.

/** Reads the store's id, or gives a new store one. */
export async function openStoreId(directory: string): Promise<string> {
  const id = (await readId(directory)) ?? (await createId(directory));
  if (!/^[\da-f-]{36}$/.test(id)) throw new Error(`${join(directory, ID_FILE)} does not hold a UUID`);
  return id;
}

/**
 * Throws if the store has been unmounted. That leaves an empty directory, where no other agent would find a
 * snapshot.
 */
export async function checkStoreId(directory: string, id: string): Promise<void> {
  if ((await readId(directory).catch(ignoring("ENOTDIR"))) === id) return;
  const message = `${directory} is no longer the snapshot store that the agent opened; is it mounted?`;
  throw new SandboxFailure("StoreUnavailable", message, { workerFault: true });
}

function readId(directory: string): Promise<string | undefined> {
  return readTrimmed(join(directory, ID_FILE));
}

/** A link, unlike a rename, never replaces a file, so agents that start together agree on one id. */
async function createId(directory: string): Promise<string> {
  const id = randomUUID();
  const draft = join(directory, `${ID_FILE}.${id}`);
  await writeSynced(draft, `${id}\n`);
  await link(draft, join(directory, ID_FILE))
    .catch(ignoring("EEXIST"))
    .finally(() => unlink(draft));
  await syncDirectory(directory);
  return (await readId(directory)) ?? "";
}
