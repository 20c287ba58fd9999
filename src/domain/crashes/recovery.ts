import { create } from "@bufbuild/protobuf";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import {
  type Actor,
  ActorState,
  SalvageState,
  type Snapshot,
  SnapshotOwner,
  SnapshotSchema,
} from "../../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import type { FoundSnapshot, SnapshotRef } from "../../../gen/berth/v1/agent_pb.js";
import { RecoverySource } from "../../../gen/berth/v1/recovery_pb.js";
import { durableSnapshot, stateOf } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { hasFeatures, SALVAGE, SHARED_SNAPSHOTS, snapshotFeaturesOf } from "../../model/features.js";
import { metadataOf, pathOf, present, unscoped } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { isConnected } from "../../model/worker.js";
import { markSuspended } from "../actors/endings.js";
import { forgetLoss, noteKept } from "../actors/state-loss.js";
import { announce } from "../actors/status.js";
import { ACTORS } from "../actors/tables.js";
import type { Ledger } from "../ledger.js";
import { save } from "../objects.js";
import { withDurable } from "../snapshots/sharing.js";
import { dropLocalSnapshot, inStore, replaceSnapshots } from "../snapshots/snapshots.js";
import { SHARED, sharedKey } from "../snapshots/tables.js";
import { workerNamed } from "../workers/assignments.js";
import { WORKERS } from "../workers/tables.js";
import { askForSalvage, forgetCrash, hasUnsavedFiles } from "./crashes.js";

// A recovery waits for the salvage, asks an agent which snapshots are whole, and then takes the newest.

export interface Recovered {
  readonly actor: Actor;
  readonly source: RecoverySource;
}

/** What a worker's agent has found in its snapshot store. */
export interface Search {
  readonly worker: string;
  readonly snapshots: readonly FoundSnapshot[];
}

/** What the caller is willing to give up. */
export interface Terms {
  readonly allowOlder: boolean;
  readonly withoutMemory: boolean;
}

/** The snapshot to recover on. Its fidelity is what it holds whole. */
interface Choice {
  readonly snapshot: Snapshot;
  readonly source: RecoverySource;
}

export function requireCrashed(actor: Actor): void {
  if (stateOf(actor) === ActorState.CRASHED) return;
  const state = ActorState[stateOf(actor)];
  throw new Refusal(
    "WRONG_ACTOR_STATE",
    `${nameOf(actor)} is ${state}, and only a CRASHED actor can be recovered`,
    {
      metadata: { state },
    },
  );
}

/** The actor, if its salvage is being written and is to be waited for. With `retry`, a failed one is asked for again. */
export function awaitSalvage(
  ledger: Ledger,
  actor: Actor,
  { allowOlder, retry }: { allowOlder: boolean; retry: boolean },
): Actor | undefined {
  if (!hasUnsavedFiles(actor)) return undefined;
  const { worker, salvage } = present(actor.status?.crash);
  const host = ledger.get(WORKERS, unscoped(worker));
  const connected = host !== undefined && isConnected(host);
  if (connected && salvage?.state === SalvageState.PENDING) return actor;
  if (connected && retry) return save(ledger, ACTORS, askForSalvage(ledger, actor));
  if (allowOlder) return undefined;
  if (!host)
    throw newerFiles(actor, `worker ${worker} was deleted; create it again, start its agent and retry`);
  throw newerFiles(
    actor,
    connected
      ? `worker ${worker} could not save them (${present(salvage).message}); mend that and retry`
      : `they are on worker ${worker}, whose agent is away; retry when it is back`,
  );
}

/** A worker whose agent can search the actor's snapshot store now. */
export function searcherFor(ledger: Ledger, actor: Actor): string | undefined {
  const host = ledger.get(WORKERS, unscoped(present(actor.status?.crash).worker));
  const { snapshots, snapshotStores } = present(actor.status);
  const store =
    (savedSalvage(actor) ?? snapshots[0])?.store ||
    (host?.status?.agent?.snapshotStore ?? snapshotStores.at(-1));
  const needed = durableSnapshot(actor)?.writerUid ? [SALVAGE, SHARED_SNAPSHOTS] : [SALVAGE];
  const canSearch = (worker: Worker): boolean =>
    isConnected(worker) && hasFeatures(worker, needed) && worker.status?.agent?.snapshotStore === store;
  const searcher = host && canSearch(host) ? host : ledger.all(WORKERS).find(canSearch);
  return searcher && metadataOf(searcher).name;
}

export function recoverEmpty(ledger: Ledger, actor: Actor): Recovered {
  return finish(ledger, forgetLoss(replaceSnapshots(ledger, actor, undefined)), RecoverySource.EMPTY);
}

export function recoverActor(
  ledger: Ledger,
  actor: Actor,
  search: Search | undefined,
  { allowOlder, withoutMemory }: Terms,
): Recovered {
  const { snapshot, source } = search ? chooseFound(ledger, actor, search, allowOlder) : chooseKnown(actor);
  const kept = withoutMemory ? { ...snapshot, fidelity: SnapshotFidelity.VOLUMES } : snapshot;
  const isLast = source === RecoverySource.LAST_SNAPSHOT;
  if (isLast && kept.fidelity === durableSnapshot(actor)?.fidelity) return finish(ledger, actor, source);

  // A salvage that no agent has checked may be damaged, so the older snapshots stay until the next suspend.
  const adopted =
    search && !isLast
      ? replaceSnapshots(ledger, actor, kept)
      : withDurable(ledger, dropLocalSnapshot(ledger, actor), kept);
  const message =
    kept.fidelity < snapshot.fidelity
      ? "the recovery was told to leave the memory out"
      : "the memory that goes with the recovered files is damaged, or was never saved";
  return finish(ledger, noteKept(ledger, adopted, kept.fidelity, { reason: "Crashed", message }), source);
}

/** With no search, the ledger's own snapshots are taken to be whole, but for one that a start has just failed on. */
function chooseKnown(actor: Actor): Choice {
  const [salvage, last] = [savedSalvage(actor), durableSnapshot(actor)];
  if (salvage) return { snapshot: salvage, source: RecoverySource.SALVAGE };
  if (!last) throw noSnapshot(actor);
  if (failedOnSnapshot(actor)) throw noSnapshot(actor, " (no agent is there to search its store)");
  return { snapshot: last, source: RecoverySource.LAST_SNAPSHOT };
}

/** Takes the whole snapshot that was written last, unless that gives up newer files without the caller's leave. */
function chooseFound(ledger: Ledger, actor: Actor, search: Search, allowOlder: boolean): Choice {
  const [salvage, last] = [savedSalvage(actor), durableSnapshot(actor)];
  const found = search.snapshots.toSorted(latestFirst);
  const isGone = (known: Snapshot | undefined): boolean =>
    known !== undefined && !found.some(({ snapshot }) => snapshot?.uuid === known.uuid);
  // The store may hold the salvage of another crash. While the actor's last snapshot is still there, a revert
  // has rejected that salvage, so it is skipped. If the last snapshot is gone, the salvage may have replaced it
  // in a recovery that a restored backup does not know, so it counts.
  const isRejected = ({ uuid }: SnapshotRef): boolean =>
    (isSalvage(uuid) && uuid !== salvage?.uuid && uuid !== last?.uuid && !isGone(last)) ||
    // The actor has moved on from it, and only a tag or a fork has kept it in the store.
    ledger.get(SHARED, sharedKey({ writerUid: metadataOf(actor).uid, uuid }))?.outdated === true;
  const latest = found.find(({ snapshot }) => !isRejected(present(snapshot))) ?? found[0];

  const crashMs = timestampMs(present(actor.status?.crash?.crashTime));
  if (isGone(salvage) && !allowOlder && !(latest && writeMs(latest) > crashMs))
    throw newerFiles(actor, "their salvage is damaged or gone; put it back and retry");
  if (!latest) throw noSnapshot(actor);
  const chosen = present(latest.snapshot);
  if (chosen.uuid === salvage?.uuid) return { snapshot: salvage, source: RecoverySource.SALVAGE };
  if (chosen.uuid === last?.uuid) {
    const { fidelity } = chosen.fidelity < last.fidelity ? chosen : last;
    return { snapshot: { ...last, fidelity }, source: RecoverySource.LAST_SNAPSHOT };
  }
  // A snapshot that is gone has no write time, so only its generation can tell whether it was the later one.
  const isOlder = isRejected(chosen) || (isGone(last) && chosen.generation <= present(last).generation);
  if (isOlder && !allowOlder)
    throw newerFiles(actor, "only an earlier snapshot is whole; put the missing one back and retry");
  return { snapshot: fromSearch(ledger, search.worker, latest), source: RecoverySource.FOUND };
}

function failedOnSnapshot(actor: Actor): boolean {
  return /^Snapshot(Missing|Damaged)$/.test(conditionOf(actor, "Ready")?.reason ?? "");
}

/** A restored backup hands out generations a second time, so they only break a tie. */
function latestFirst(a: FoundSnapshot, b: FoundSnapshot): number {
  return writeMs(b) - writeMs(a) || present(b.snapshot).generation - present(a.snapshot).generation;
}

function writeMs({ writeTime }: FoundSnapshot): number {
  return writeTime ? timestampMs(writeTime) : 0;
}

function savedSalvage(actor: Actor): Snapshot | undefined {
  const salvage = actor.status?.crash?.salvage;
  return salvage?.state === SalvageState.SAVED ? salvage.snapshot : undefined;
}

function finish(ledger: Ledger, actor: Actor, source: RecoverySource): Recovered {
  announce(ledger, "actor recovered", actor, RecoverySource[source]);
  return {
    actor: markSuspended(ledger, forgetCrash(ledger, dropLocalSnapshot(ledger, actor)), "confirmed"),
    source,
  };
}

function fromSearch(ledger: Ledger, worker: string, found: FoundSnapshot): Snapshot {
  const { uuid, generation, fidelity, actorTemplateUid, sandboxRuntime } = present(found.snapshot);
  const snapshot = create(SnapshotSchema, {
    uuid,
    generation,
    owner: SnapshotOwner.ACTOR,
    // Memory can be restored only under the runtime that it was taken under, which format 1 does not name.
    fidelity: sandboxRuntime ? fidelity : SnapshotFidelity.VOLUMES,
    actorTemplateUid,
    sandboxRuntime,
    features: snapshotFeaturesOf(workerNamed(ledger, worker)),
  });
  return inStore(ledger, snapshot, worker, found.uri);
}

/** A salvage has its sandbox's id, which has a dot, in place of a uuid. */
function isSalvage(uuid: string): boolean {
  return uuid.includes(".");
}

function newerFiles(actor: Actor, why: string): Refusal {
  return new Refusal(
    "NEWER_FILES_UNAVAILABLE",
    `the newest files of ${nameOf(actor)} cannot be had: ${why}, or set allow_older to give them up`,
    { metadata: { option: "allow_older" } },
  );
}

function noSnapshot(actor: Actor, remark = ""): Refusal {
  return new Refusal(
    "NO_SNAPSHOT",
    `${nameOf(actor)} has no whole snapshot${remark}; set empty to start it without one`,
    { metadata: { option: "empty" } },
  );
}

function nameOf(actor: Actor): string {
  return `actor ${pathOf(metadataOf(actor))}`;
}
