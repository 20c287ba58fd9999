import { create } from "@bufbuild/protobuf";
import { LeftoverSchema } from "../../../gen/berth/store/v1/store_pb.js";
import type { Sweep } from "../../../gen/berth/v1/agent_pb.js";
import { SHARED_SNAPSHOTS } from "../../model/features.js";
import { present } from "../../model/refs.js";
import type { Ledger } from "../ledger.js";
import { PENDING_DELETIONS, SHARED } from "./tables.js";

// A sweep that reaches an agent late is harmless. A snapshot can be shared only while it is its actor's latest,
// which no sweep so far has covered, or while it is shared already, and so listed in every sweep that covers it.

/** Above every generation, so that a sweep keeps nothing. */
export const KEEP_NONE = 2 ** 31 - 1;

/** Where one actor's snapshots lie. */
export interface ActorFolder {
  readonly store: string;
  readonly actorUid: string;
  /** What an agent needs in order to find all of them. */
  readonly features: readonly string[];
}

/** Says that the actor needs none of its snapshots below a generation. Those that are not shared are then removed. */
export function letGoBelow(ledger: Ledger, folder: ActorFolder, generation: number, worker = ""): void {
  for (const shared of ledger.inScope(SHARED, folder.actorUid)) {
    const snapshot = present(shared.snapshot);
    const outdated = snapshot.generation < generation;
    if (snapshot.store === folder.store && outdated !== shared.outdated)
      ledger.put(SHARED, { ...shared, outdated });
  }
  if (generation > 1) sweepBelow(ledger, folder, generation, worker);
}

/** Has an agent, by preference that of `worker`, remove the snapshots below a generation that nothing shares. */
export function sweepBelow(
  ledger: Ledger,
  { store, actorUid, features }: ActorFolder,
  generation: number,
  worker = "",
): void {
  const keepUuids = [...ledger.names(SHARED, actorUid)];
  const pending = ledger.get(PENDING_DELETIONS, { scope: store, name: actorUid });
  const needed = [
    ...features,
    ...(pending?.features ?? []),
    ...(keepUuids.length > 0 ? [SHARED_SNAPSHOTS] : []),
  ];
  const sweep = { actorUid, keepFromGeneration: generation, keepUuids };
  ledger.put(
    PENDING_DELETIONS,
    create(LeftoverSchema, { store, worker, features: [...new Set(needed)], sweep }),
  );
}

/** Whether a sweep that has been carried out removed all that another asks for. */
export function covers(done: Sweep, asked: Sweep): boolean {
  const kept = new Set(asked.keepUuids);
  return (
    done.keepFromGeneration >= asked.keepFromGeneration && done.keepUuids.every((uuid) => kept.has(uuid))
  );
}
