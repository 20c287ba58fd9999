import { create } from "@bufbuild/protobuf";
import type { Actor, Snapshot } from "../../../gen/ateapi/actor_pb.js";
import { SharedSnapshotSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { durableSnapshot, localSnapshot } from "../../model/actor.js";
import { SHARED_SNAPSHOTS } from "../../model/features.js";
import { metadataOf, pathOf, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { withStatus } from "../actors/status.js";
import type { Ledger } from "../ledger.js";
import { sweepBelow } from "./sweeps.js";
import { PENDING_DELETIONS, SHARED, sharedKey } from "./tables.js";

// A tag or a fork uses another actor's snapshot where it lies. Such a copy of the record has a `writerUid`, and is
// counted here for as long as it is held.

/** Each sweep of the actor lists them all. */
const SHARED_PER_ACTOR_MAX = 1000;

/** The actor's durable snapshot, as a tag or a fork would hold it. */
export function snapshotToShare(actor: Actor): Snapshot {
  const [snapshot, name] = [durableSnapshot(actor), `actor ${pathOf(metadataOf(actor))}`];
  if (localSnapshot(actor))
    throw new Refusal(
      "WRONG_ACTOR_STATE",
      `${name} is paused, so its latest state is on one worker alone; suspend it first`,
    );
  if (!snapshot)
    throw new Refusal("NO_SNAPSHOT", `${name} has no snapshot yet; resume it on a worker that has an agent`);
  return {
    ...snapshot,
    writerUid: snapshot.writerUid || metadataOf(actor).uid,
    cachedOn: "",
    features: [...new Set([...snapshot.features, SHARED_SNAPSHOTS])],
  };
}

export function addReference(ledger: Ledger, snapshot: Snapshot): void {
  const shared = ledger.get(SHARED, sharedKey(snapshot));
  if (!shared && ledger.count(SHARED, snapshot.writerUid) >= SHARED_PER_ACTOR_MAX) {
    throw new Refusal(
      "LIMIT_EXCEEDED",
      `tags and forks use ${SHARED_PER_ACTOR_MAX} snapshots of this actor already; delete some tags, or suspend some forks`,
    );
  }
  const before = shared ?? create(SharedSnapshotSchema, { snapshot });
  ledger.put(SHARED, { ...before, references: before.references + 1 });
}

/** With the last reference the snapshot goes, unless the actor that it was taken of still has it. */
export function dropReference(ledger: Ledger, snapshot: Snapshot): void {
  const shared = present(ledger.get(SHARED, sharedKey(snapshot)));
  if (shared.references > 1) {
    ledger.put(SHARED, { ...shared, references: shared.references - 1 });
    return;
  }
  ledger.remove(SHARED, shared);
  if (!shared.outdated) return;
  const { store, writerUid: actorUid, features, generation } = snapshot;
  const pending =
    ledger.get(PENDING_DELETIONS, { scope: store, name: actorUid })?.sweep?.keepFromGeneration ?? 0;
  sweepBelow(ledger, { store, actorUid, features }, Math.max(pending, generation + 1));
}

/** Gives an actor that has never been saved a shared snapshot to start from. It leaves saving the actor to the caller. */
export function startFrom(ledger: Ledger, actor: Actor, snapshot: Snapshot): Actor {
  addReference(ledger, snapshot);
  return withStatus(actor, { snapshots: [snapshot], lastAssignedGeneration: snapshot.generation });
}

/** Replaces an actor's durable snapshot, and lets go of one that it had from another actor. */
export function withDurable(ledger: Ledger, actor: Actor, kept: Snapshot | undefined): Actor {
  const before = durableSnapshot(actor);
  if (before?.writerUid && before.uuid !== kept?.uuid) dropReference(ledger, before);
  return withStatus(actor, { snapshots: kept ? [kept] : [] });
}
