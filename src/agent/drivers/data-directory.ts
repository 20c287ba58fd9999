import { existsSync } from "node:fs";
import { mkdir, readdir, realpath, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import Database from "better-sqlite3";
import type { LedgerRecord } from "../driver.js";
import { failAs } from "../fail-as.js";
import { codeOf, PRIVATE_DIRECTORY, readTrimmed, syncDirectory, writeSynced } from "../host/files.js";
import { Trash } from "../host/trash.js";
import { SnapshotCache } from "../snapshots/cache.js";
import { EndedRunDirectory } from "../snapshots/ended-runs.js";
import { openStorage } from "../snapshots/storage/open.js";
import { SnapshotStore } from "../snapshots/store.js";

/** Time for an agent that has just been killed to release the lock. */
const LOCK_WAIT_MS = 500;

export interface DirectoryOptions {
  readonly worker: string;
  readonly dataDir: string;
  /** Where durable snapshots go: a directory, or an `s3://` URL. */
  readonly snapshotDir: string;
  /** How much of the data directory copies of them may take. None by default. */
  readonly snapshotCacheBytes?: number;
}

/** One worker's own files, which one agent process holds at a time. */
export interface DataDirectory {
  /** Holds a directory for each sandbox. The path has no link in it. */
  readonly sandboxes: string;
  /** The local snapshots, which lie in this directory, and the durable ones, which do not. */
  readonly snapshots: SnapshotStore;
  readonly endedRuns: EndedRunDirectory;
  readonly trash: Trash;
  readonly ledger: LedgerRecord;
  release(): void;
}

export async function openDataDirectory(
  { worker, dataDir, snapshotDir, snapshotCacheBytes = 0 }: DirectoryOptions,
  driver: string,
): Promise<DataDirectory> {
  const { paused, ...held } = await lockAndPrepare(dataDir, worker, driver).catch(
    failAs(`cannot use ${dataDir} as the data directory`),
  );
  const beside = (name: string): string => join(dirname(paused), name);
  try {
    const cache = await SnapshotCache.open(beside("snapshot-cache"), snapshotCacheBytes);
    const storage = await openStorage(snapshotDir);
    const snapshots = await SnapshotStore.open(storage, {
      local: paused,
      trees: beside("oci-guests"),
      cache,
    });
    return { ...held, snapshots, endedRuns: new EndedRunDirectory(beside("ended"), snapshots, held.trash) };
  } catch (error) {
    held.release();
    return failAs(`cannot keep snapshots in ${snapshotDir}`)(error);
  }
}

async function lockAndPrepare(
  path: string,
  worker: string,
  driver: string,
): Promise<Omit<DataDirectory, "snapshots" | "endedRuns"> & { paused: string }> {
  await mkdir(path, { recursive: true, mode: PRIVATE_DIRECTORY });
  const root = await realpath(path);
  const [sandboxes, paused] = [join(root, "sandboxes"), join(root, "paused")];
  const release = lock(root);
  try {
    await claimForWorker(root, worker, [sandboxes, paused]);
    for (const each of [sandboxes, paused]) await mkdir(each, { recursive: true, mode: PRIVATE_DIRECTORY });
    await claimForDriver(root, driver, sandboxes);
    await syncDirectory(root);
    const trash = await Trash.open(join(root, "discarded-runs"));
    return { sandboxes, paused, trash, ledger: await ledgerRecord(root), release };
  } catch (error) {
    release();
    throw error;
  }
}

/** Node has no file lock, so SQLite's is used. The kernel releases it when the process ends, even by a crash. */
function lock(root: string): () => void {
  const database = new Database(join(root, "agent.lock"), { timeout: LOCK_WAIT_MS });
  try {
    database.exec("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");
  } catch (error) {
    database.close();
    if (codeOf(error) !== "SQLITE_BUSY") throw error;
    throw new Error("another agent is using it; stop that one, or give this one a directory of its own", {
      cause: error,
    });
  }
  return () => void database.close();
}

/**
 * Records the directory's worker, or refuses another's directory: an agent removes every file that its worker
 * does not need.
 */
async function claimForWorker(root: string, worker: string, emptied: string[]): Promise<void> {
  const record = join(root, "worker");
  const owner = await readTrimmed(record);
  if (owner === worker) return;
  if (owner) throw new Error(`it belongs to worker ${owner}; give worker ${worker} a directory of its own`);
  const foreign = emptied.find((path) => existsSync(path));
  if (foreign)
    throw new Error(`no agent made ${foreign}, and this one would empty it; use another directory`);
  await writeSynced(record, `${worker}\n`);
}

/** Refuses a directory that holds another driver's sandboxes. This driver would remove their files while they run. */
async function claimForDriver(root: string, driver: string, sandboxes: string): Promise<void> {
  const record = join(root, "driver");
  const last = (await readTrimmed(record)) || "process";
  if (last === driver) return;
  if ((await readdir(sandboxes)).length > 0)
    throw new Error(`it holds sandboxes of the ${last} driver; use that driver, or another directory`);
  await writeSynced(record, `${driver}\n`);
}

async function ledgerRecord(root: string): Promise<LedgerRecord> {
  const record = join(root, "ledger");
  const id = await readTrimmed(record);
  if (id !== undefined && !/^[\da-f-]{36}$/.test(id))
    throw new Error(
      `${record} holds no ledger id; make sure that the server is the right one, and remove that file`,
    );
  return {
    id: id ?? "",
    location: root,
    async save(newId) {
      await writeSynced(`${record}.partial`, `${newId}\n`);
      await rename(`${record}.partial`, record);
      await syncDirectory(root);
    },
  };
}
