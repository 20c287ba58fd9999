import { create } from "@bufbuild/protobuf";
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
import type { FoundSnapshot } from "../../../gen/berth/v1/agent_pb.js";
import { RecoverySource } from "../../../gen/berth/v1/recovery_pb.js";
import { stateOf } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { hasFeatures, SALVAGE, snapshotFeaturesOf } from "../../model/features.js";
import { metadataOf, pathOf, present, unscoped } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { isConnected } from "../../model/worker.js";
import { markSuspended } from "../actors/endings.js";
import { forgetLoss, noteKept } from "../actors/state-loss.js";
import { announce } from "../actors/status.js";
import { ACTORS } from "../actors/tables.js";
import type { Ledger } from "../ledger.js";
import { save } from "../objects.js";
import { dropLocalSnapshot, inStore, replaceSnapshots } from "../snapshots/snapshots.js";
import { workerNamed } from "../workers/assignments.js";
import { WORKERS } from "../workers/tables.js";
import { askForSalvage, forgetCrash, hasFilesOnWorker } from "./crashes.js";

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
  if (!hasFilesOnWorker(ledger, actor)) return undefined;
  const { worker, salvage } = present(actor.status?.crash);
  const connected = isConnected(workerNamed(ledger, worker));
  if (connected && salvage?.state === SalvageState.PENDING) return actor;
  if (connected && retry) return save(ledger, ACTORS, askForSalvage(ledger, actor));
  if (allowOlder) return undefined;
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
  const store = snapshots[0]?.store || (host?.status?.agent?.snapshotStore ?? snapshotStores.at(-1));
  const canSearch = (worker: Worker): boolean =>
    isConnected(worker) && hasFeatures(worker, [SALVAGE]) && worker.status?.agent?.snapshotStore === store;
  const searcher = host && canSearch(host) ? host : ledger.all(WORKERS).find(canSearch);
  return searcher && metadataOf(searcher).name;
}

export function recoverEmpty(ledger: Ledger, actor: Actor): Recovered {
  return finish(ledger, forgetLoss(replaceSnapshots(ledger, actor, undefined)), RecoverySource.EMPTY);
}

/** With no search, the ledger's own snapshots are taken to be whole, but for one that a start has just failed on. */
export function recoverActor(
  ledger: Ledger,
  actor: Actor,
  search: Search | undefined,
  allowOlder: boolean,
): Recovered {
  const { crash, snapshots } = present(actor.status);
  const last = snapshots.find(({ durableSnapshot }) => durableSnapshot);
  const salvaged = crash?.salvage?.state === SalvageState.SAVED ? crash.salvage.snapshot : undefined;
  const found = search?.snapshots.map((each) => fromSearch(ledger, search.worker, each)) ?? [];
  const isWhole = (snapshot: Snapshot): boolean =>
    search
      ? found.some(({ uuid }) => uuid === snapshot.uuid)
      : snapshot !== last || !/^Snapshot(Missing|Damaged)$/.test(conditionOf(actor, "Ready")?.reason ?? "");
  const adopt = (snapshot: Snapshot, source: RecoverySource): Recovered => {
    const cause = { reason: "Crashed", message: "no memory was saved with the files that were recovered" };
    return finish(
      ledger,
      noteKept(ledger, replaceSnapshots(ledger, actor, snapshot), snapshot.fidelity, cause),
      source,
    );
  };

  if (salvaged && isWhole(salvaged)) return adopt(salvaged, RecoverySource.SALVAGE);
  if (salvaged && !allowOlder)
    throw newerFiles(actor, "their salvage is damaged or gone; put it back and retry");
  // Another run's salvage was given up, unless the snapshot before it has been swept: only adopting it does that.
  const lastIsWhole = last !== undefined && isWhole(last);
  const newer = found.find(
    ({ uuid, generation }) =>
      generation > (last?.generation ?? 0) && (!isSalvage(uuid) || (last && !lastIsWhole)),
  );
  if (newer) return adopt(newer, RecoverySource.FOUND);
  if (lastIsWhole) return finish(ledger, actor, RecoverySource.LAST_SNAPSHOT);

  const [older] = found;
  if (older && allowOlder) return adopt(older, RecoverySource.FOUND);
  if (older) throw newerFiles(actor, "only an earlier snapshot is whole; put the missing one back and retry");
  const unsearched = search || !last ? "" : " (no agent is there to search its store)";
  throw new Refusal(
    "NO_SNAPSHOT",
    `${nameOf(actor)} has no whole snapshot${unsearched}; set empty to start it without one`,
    { metadata: { option: "empty" } },
  );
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

function nameOf(actor: Actor): string {
  return `actor ${pathOf(metadataOf(actor))}`;
}
