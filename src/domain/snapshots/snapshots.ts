import { create } from "@bufbuild/protobuf";
import {
  type Actor,
  ActorState,
  type Snapshot,
  SnapshotOwner,
  SnapshotSchema,
  SnapshotStorageSchema,
  SnapshotStorageStatus,
} from "../../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import { type Holding, HoldingSchema } from "../../../gen/berth/store/v1/store_pb.js";
import type { SnapshotRef } from "../../../gen/berth/v1/agent_pb.js";
import { hostOf, latestSnapshot, localSnapshot, stateOf } from "../../model/actor.js";
import { copyWith } from "../../model/copy.js";
import { hasFeatures, SNAPSHOT_CACHE, snapshotFeaturesOf } from "../../model/features.js";
import { metadataOf, present, refTo } from "../../model/refs.js";
import { withStatus } from "../actors/status.js";
import type { Ledger } from "../ledger.js";
import { templateOf } from "../templates/templates.js";
import { workerNamed } from "../workers/assignments.js";
import { withDurable } from "./sharing.js";
import { type ActorFolder, KEEP_NONE, letGoBelow } from "./sweeps.js";
import { LOCAL_SNAPSHOTS } from "./tables.js";

// An actor has at most one durable snapshot and, while it is paused, one local snapshot after that.
// The functions that return an actor leave saving it to their caller.

export function localSnapshotRow(ledger: Ledger, actor: Actor): Holding | undefined {
  const local = localSnapshot(actor);
  return local && ledger.get(LOCAL_SNAPSHOTS, { scope: local.locality, name: local.uuid });
}

export function snapshotRef(
  uuid: string,
  generation: number,
  local: boolean,
  fidelity: SnapshotFidelity,
  writerUid = "",
): SnapshotRef {
  return {
    $typeName: "berth.v1.SnapshotRef",
    uuid,
    generation,
    local,
    fidelity,
    actorTemplateUid: "",
    writerUid,
  };
}

/** What a snapshot that leaves the memory out keeps of this template's actors. */
export function fidelityOfFiles({ interactive, snapshotConfig }: ActorTemplate): SnapshotFidelity {
  const keepsRoot = interactive && present(snapshotConfig).preferredFidelity >= SnapshotFidelity.ROOTFS;
  return keepsRoot ? SnapshotFidelity.ROOTFS : SnapshotFidelity.VOLUMES;
}

/** Makes the latest snapshot of a SUSPENDED actor count as one of files alone. The stored bytes stay as they are. */
export function forgetMemory(ledger: Ledger, actor: Actor): Actor {
  const latest = latestSnapshot(actor);
  if (stateOf(actor) !== ActorState.SUSPENDED || latest?.fidelity !== SnapshotFidelity.MEMORY) return actor;
  const files = { ...latest, fidelity: fidelityOfFiles(templateOf(ledger, actor)) };
  return withStatus(actor, { snapshots: present(actor.status).snapshots.with(-1, files) });
}

/** A snapshot that the actor's host writes, as the ledger has it until it is durable. */
export function describeSnapshot(ledger: Ledger, actor: Actor, taken: SnapshotRef): Snapshot {
  const worker = present(hostOf(actor));
  return create(SnapshotSchema, {
    uuid: taken.uuid,
    generation: taken.generation,
    owner: SnapshotOwner.ACTOR,
    fidelity: taken.fidelity,
    actorTemplateUid: metadataOf(templateOf(ledger, actor)).uid,
    locality: worker,
    sandboxRuntime: actor.status?.workerAssignment?.sandboxRuntime,
    features: snapshotFeaturesOf(workerNamed(ledger, worker)),
  });
}

/** Records a snapshot that the actor's host has just written. */
export function addSnapshot(ledger: Ledger, actor: Actor, taken: SnapshotRef, uri: string): Actor {
  const snapshot = describeSnapshot(ledger, actor, taken);
  if (!taken.local) return makeDurable(ledger, actor, snapshot, uri);
  const local = { actorUid: metadataOf(actor).uid, snapshot: taken };
  ledger.put(
    LOCAL_SNAPSHOTS,
    create(HoldingSchema, { worker: snapshot.locality, actor: refTo(actor), local }),
  );
  return withStatus(actor, { snapshots: [...present(actor.status).snapshots, snapshot] });
}

/** Makes a snapshot that a worker has put in its store the actor's only one. */
export function makeDurable(ledger: Ledger, actor: Actor, snapshot: Snapshot, uri: string): Actor {
  const worker = snapshot.locality;
  return replaceSnapshots(ledger, actor, inStore(ledger, snapshot, worker, uri), worker);
}

/** A snapshot as it is once it lies in a worker's store. */
export function inStore(ledger: Ledger, snapshot: Snapshot, worker: string, snapshotUri: string): Snapshot {
  const durableSnapshot = create(SnapshotStorageSchema, {
    status: SnapshotStorageStatus.COMPLETED,
    object: { snapshotUri },
  });
  const cachedOn = hasFeatures(workerNamed(ledger, worker), [SNAPSHOT_CACHE]) ? worker : "";
  return copyWith(snapshot, { locality: "", cachedOn, store: storeOf(ledger, worker), durableSnapshot });
}

/** Leaves the actor with this durable snapshot, or with none, and has the older ones swept, by `worker` if it can. */
export function replaceSnapshots(
  ledger: Ledger,
  actor: Actor,
  kept: Snapshot | undefined,
  worker = "",
): Actor {
  const noted = kept ? noteWrite(actor, kept.store, kept.features) : actor;
  const { lastAssignedGeneration, snapshotStores } = present(noted.status);
  const keepFrom = kept?.generation ?? lastAssignedGeneration + 1;
  for (const store of kept ? [kept.store] : snapshotStores)
    letGoBelow(ledger, folderOf(noted, store), keepFrom, worker);
  return withStatus(withDurable(ledger, dropLocalSnapshot(ledger, noted), kept), {
    lastAssignedGeneration: Math.max(lastAssignedGeneration, kept?.generation ?? 0),
  });
}

export function dropLocalSnapshot(ledger: Ledger, actor: Actor): Actor {
  const local = localSnapshot(actor);
  if (!local) return actor;
  const held = localSnapshotRow(ledger, actor);
  if (held) ledger.remove(LOCAL_SNAPSHOTS, held);
  return withStatus(actor, { snapshots: present(actor.status).snapshots.filter((each) => each !== local) });
}

/** Noted before the write, since one that is cut short or never reported leaves no other trace in the ledger. */
export function noteStore(ledger: Ledger, actor: Actor, worker: string): Actor {
  return noteWrite(actor, storeOf(ledger, worker), snapshotFeaturesOf(workerNamed(ledger, worker)));
}

/** Has agents remove every file of an actor that is being deleted, those of unfinished snapshots too. */
export function dropAllSnapshots(ledger: Ledger, actor: Actor): void {
  for (const store of present(actor.status).snapshotStores)
    letGoBelow(ledger, folderOf(actor, store), KEEP_NONE);
  withDurable(ledger, dropLocalSnapshot(ledger, actor), undefined);
}

/** Has a worker remove what it has written for an actor that is gone. */
export function sweepDeleted(ledger: Ledger, actorUid: string, worker: string): void {
  const features = snapshotFeaturesOf(workerNamed(ledger, worker));
  letGoBelow(ledger, { store: storeOf(ledger, worker), actorUid, features }, KEEP_NONE, worker);
}

/** Asks the holder to copy a local snapshot to its store or, given "", calls that off. */
export function setUpload(ledger: Ledger, held: Holding, uploadId: string): void {
  ledger.put(LOCAL_SNAPSHOTS, { ...held, local: { ...present(held.local), uploadId } });
}

function noteWrite(actor: Actor, store: string, features: readonly string[]): Actor {
  const { snapshotStores, snapshotFeatures } = present(actor.status);
  return withStatus(actor, {
    snapshotStores: [...new Set(snapshotStores).add(store)],
    snapshotFeatures: [...new Set([...snapshotFeatures, ...features])],
  });
}

function storeOf(ledger: Ledger, worker: string): string {
  return workerNamed(ledger, worker).status?.agent?.snapshotStore ?? "";
}

function folderOf(actor: Actor, store: string): ActorFolder {
  return { store, actorUid: metadataOf(actor).uid, features: present(actor.status).snapshotFeatures };
}
