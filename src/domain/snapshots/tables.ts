import type { Snapshot } from "../../../gen/ateapi/actor_pb.js";
import {
  CheckpointSchema,
  HoldingSchema,
  LeftoverSchema,
  SharedSnapshotSchema,
} from "../../../gen/berth/store/v1/store_pb.js";
import { memoryTable } from "../../ledger/table.js";
import { type Key, present } from "../../model/refs.js";

/** Paused actors' snapshots, by the worker that holds them. */
export const LOCAL_SNAPSHOTS = memoryTable("holdings", HoldingSchema, ({ worker, local }) => ({
  scope: worker,
  name: present(local?.snapshot).uuid,
}));

/** Outdated durable snapshots that no agent has yet confirmed removing, by snapshot store. */
export const PENDING_DELETIONS = memoryTable("leftovers", LeftoverSchema, ({ store, sweep }) => ({
  scope: store,
  name: present(sweep).actorUid,
}));

/** By the uid of the actor that each was taken of. */
export const SHARED = memoryTable("shared_snapshots", SharedSnapshotSchema, ({ snapshot }) =>
  sharedKey(present(snapshot)),
);

/** Under the same keys as their assignments. */
export const CHECKPOINTS = memoryTable("checkpoints", CheckpointSchema, ({ worker, sandboxId }) => ({
  scope: worker,
  name: sandboxId,
}));

export function sharedKey({ writerUid, uuid }: Pick<Snapshot, "writerUid" | "uuid">): Key {
  return { scope: writerUid, name: uuid };
}
