import type { FoundSnapshot, SnapshotRef } from "../../../gen/berth/v1/agent_pb.js";
import type { StorePage } from "../driver.js";
import { FOUND_SNAPSHOTS_MAX } from "../../model/limits.js";
import { inspectSnapshot } from "./inspect.js";
import { actorPath, FORMATS, snapshotIn, type SnapshotName } from "./layout.js";
import type { Folder, Storage, Transfer } from "./storage/storage.js";

// Finds out which durable snapshots a storage holds.

/** The most that the agent protocol lets a page of a listing hold. */
const PAGE_FOLDERS_MAX = 1000;

interface ListedSnapshot extends SnapshotName {
  readonly partial: boolean;
  readonly folder: Folder;
}

/** An actor's durable snapshots, whole or partial. */
export async function snapshotsOf(
  storage: Storage,
  actorUid: string,
  transfer: Transfer,
): Promise<ListedSnapshot[]> {
  const listed: ListedSnapshot[] = [];
  for (const format of FORMATS) {
    for await (const each of storage.list(actorPath(actorUid, format), transfer)) {
      const snapshot = snapshotIn(each);
      if (snapshot?.actorUid === actorUid) listed.push({ ...snapshot, folder: storage.folder(each.path) });
    }
  }
  return listed;
}

/** As `Snapshots.search`. */
export async function searchSnapshots(
  storage: Storage,
  actorUid: string,
  borrowed: SnapshotRef | undefined,
  transfer: Transfer,
): Promise<FoundSnapshot[]> {
  await storage.check();
  const found: FoundSnapshot[] = [];
  const ofWriter = borrowed ? await snapshotsOf(storage, borrowed.writerUid, transfer) : [];
  const candidates = [
    ...ofWriter.filter(({ uuid }) => uuid === borrowed?.uuid),
    ...(await snapshotsOf(storage, actorUid, transfer)).sort((a, b) => b.generation - a.generation),
  ];
  for (const candidate of candidates.filter(({ partial }) => !partial)) {
    if (found.length === FOUND_SNAPSHOTS_MAX) break;
    const usable = await inspectSnapshot(candidate.folder, candidate, transfer);
    if (usable) found.push(usable);
  }
  // Check again: if the store was unmounted during the search, whole snapshots were left out as damaged.
  await storage.check();
  return found;
}

/** As `Snapshots.list`. A page's token is the path of the last folder on the page before. */
export async function listSnapshots(
  storage: Storage,
  pageToken: string,
  transfer: Transfer,
): Promise<StorePage> {
  const snapshots: StorePage["snapshots"] = [];
  let folders = 0;
  let nextPageToken = "";
  for await (const folder of storage.list("", transfer, pageToken)) {
    const snapshot = snapshotIn(folder);
    if (snapshot) snapshots.push(snapshot);
    if (++folders < PAGE_FOLDERS_MAX) continue;
    nextPageToken = folder.path;
    break;
  }
  await storage.check();
  return { snapshots, nextPageToken };
}
