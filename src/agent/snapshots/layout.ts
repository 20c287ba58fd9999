import type { StoredSnapshot } from "../../../gen/berth/v1/agent_pb.js";
import { fileName } from "../host/files.js";
import type { Manifest } from "./manifest.js";
import type { ListedFolder } from "./storage/storage.js";

// A durable snapshot lies at `streams/ACTOR_UID/GENERATION-UUID`. One of format 1 lies at `ACTOR_UID/GENERATION-UUID`,
// which agents that know no other format read and sweep.

export type Format = Manifest["format"];
/** In the order in which a snapshot is looked for. */
export const FORMATS = [2, 1] as const;

/** Which durable snapshot is meant. */
export type SnapshotName = Pick<StoredSnapshot, "actorUid" | "generation" | "uuid">;

/** Strict about the uuid, since a store may also hold files that are not Berth's, and what is listed may be removed. */
const SNAPSHOT_PATH = /^(?:streams\/)?(\w[\w.-]*)\/(\d{1,9})-([\da-f-]{36}(?:\.[\da-f]{8})?)(?:\.partial)?$/;

export function actorPath(actorUid: string, format: Format): string {
  return (format === 1 ? "" : "streams/") + fileName(actorUid);
}

export function snapshotPath({ actorUid, generation, uuid }: SnapshotName, format: Format): string {
  return `${actorPath(actorUid, format)}/${generation}-${fileName(uuid)}`;
}

/** Undefined if the folder is not a snapshot's. */
export function snapshotIn({
  path,
  partial,
}: ListedFolder): (SnapshotName & { partial: boolean }) | undefined {
  const [, actorUid, generation, uuid] = SNAPSHOT_PATH.exec(path) ?? [];
  return actorUid && uuid ? { actorUid, generation: Number(generation), uuid, partial } : undefined;
}
