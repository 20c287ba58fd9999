import type { Worker } from "../../gen/ateapi/worker_pb.js";

/** Reads, writes and sweeps snapshots of format 2. */
export const SNAPSHOT_STREAMS = "snapshot-streams";
/** Saves the volumes of a run that has ended badly, and searches its store for snapshots. */
export const SALVAGE = "salvage";
/** Lets callers into its sandboxes, and reports those that are idle. */
export const ACCESS = "access";
/** Runs interactive templates. */
export const GUEST = "guest";
/** Gives sandboxes an outbound network, and enforces their egress rules. */
export const EGRESS = "egress";
/** Restores another actor's snapshot, spares those that are shared when it sweeps, and lists its store. */
export const SHARED_SNAPSHOTS = "shared-snapshots";
/** Takes a snapshot of a sandbox that runs on. */
export const CHECKPOINT = "checkpoint";
/** Keeps a local copy of what it writes to a store that is far away. */
export const SNAPSHOT_CACHE = "snapshot-cache";
/** Says what its sandboxes really use. */
export const MEASURE = "measure";
/** Enforces a template's disk limit. */
export const DISK_LIMIT = "disk-limit";

export function hasFeatures(worker: Worker, features: readonly string[]): boolean {
  return features.every((feature) => worker.status?.agent?.features.includes(feature));
}

/** What another agent needs in order to restore or sweep the snapshots that this worker's agent writes. */
export function snapshotFeaturesOf(worker: Worker): string[] {
  return hasFeatures(worker, [SNAPSHOT_STREAMS]) ? [SNAPSHOT_STREAMS] : [];
}
