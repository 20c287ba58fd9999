import { HoldingSchema, LeftoverSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { memoryTable } from "../../ledger/table.js";
import { present } from "../../model/refs.js";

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
