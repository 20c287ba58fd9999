import { type Worker, WorkerState } from "../../../gen/ateapi/worker_pb.js";
import type { View } from "../../ledger/memory.js";
import type { Candidate } from "../../model/candidate.js";
import { trueBecause, withCondition } from "../../model/conditions.js";
import { hasFeatures, SHARED_SNAPSHOTS } from "../../model/features.js";
import { WORKERS_RETIRED_AT_ONCE_MAX } from "../../model/limits.js";
import { metadataOf, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { isConnected } from "../../model/worker.js";
import { ENDED_RUNS } from "../crashes/tables.js";
import type { Ledger } from "../ledger.js";
import { LOCAL_SNAPSHOTS } from "../snapshots/tables.js";
import { announceWorker, saveStatus } from "./status.js";
import { ASSIGNMENTS, FLEET, WORKERS } from "./tables.js";

export interface Retirement {
  readonly count: number;
  /** The workers to choose among. */
  readonly includes: (candidate: Candidate) => boolean;
}

/** The connected workers that can reach one snapshot directory. */
interface Reach {
  workers: number;
  /** It changes if any of them does, and so before anything can be written there. */
  versions: string;
}

/** A directory to be listed through `worker`. If it is empty, it stays so for as long as `versions` stay. */
export interface Directory {
  readonly store: string;
  readonly worker: string;
  readonly versions: string;
}

const LAST_OF_DIRECTORY = "the last way to a snapshot directory that is not known to be empty";

/** The directories whose last workers a retirement would take, if they turned out to be empty. */
export function directoriesAtStake(view: View, retirement: Retirement): Directory[] {
  const directories: Directory[] = [];
  choose(view, retirement, (worker, store, versions) => {
    if (isConnected(worker) && hasFeatures(worker, [SHARED_SNAPSHOTS]))
      directories.push({ store, versions, worker: metadataOf(worker).name });
    // So that the search goes on: some will not be empty.
    return false;
  });
  return directories.slice(0, WORKERS_RETIRED_AT_ONCE_MAX);
}

export function retireWorkers(ledger: Ledger, retirement: Retirement, empty: readonly Directory[]): string[] {
  const { chosen, spared } = choose(ledger, retirement, (_, store, versions) =>
    empty.some((each) => each.store === store && each.versions === versions),
  );
  if (chosen.length < retirement.count) {
    const reasons = [...spared].map(([why, workers]) => `${workers} ${why}`).join(", ");
    throw new Refusal(
      "TOO_FEW_IDLE_WORKERS",
      `${chosen.length} of the ${retirement.count} workers asked for are idle${reasons && ` (${reasons})`}, so none was retired; ask for fewer, or evacuate some`,
      { metadata: { idle: String(chosen.length) } },
    );
  }
  const retired = trueBecause("Retired", { reason: "Idle", message: "it holds nothing, and may be removed" });
  for (const worker of chosen) {
    const conditions = withCondition(present(worker.status).conditions, retired, ledger.time);
    announceWorker(
      ledger,
      "worker retired",
      saveStatus(ledger, worker, { state: WorkerState.DRAINING, conditions }),
    );
  }
  return chosen.map((worker) => metadataOf(worker).name);
}

/** Takes the last names first, and counts the workers that it spares by their reasons. */
function choose(
  view: View,
  { count, includes }: Retirement,
  isEmpty: (last: Worker, store: string, versions: string) => boolean,
): { chosen: Worker[]; spared: Map<string, number> } {
  const reach = reachOf(view);
  const [chosen, spared]: [Worker[], Map<string, number>] = [[], new Map<string, number>()];
  for (const { worker } of view.index(FLEET).select(includes).reverse()) {
    if (chosen.length === count) break;
    const store = directoryOf(worker);
    const ways = store === undefined ? undefined : (reach.get(store) ?? { workers: 0, versions: "" });
    const isLast = ways !== undefined && ways.workers <= Number(isConnected(worker));
    const why =
      whyBusy(view, worker) ??
      (isLast && !isEmpty(worker, store ?? "", ways.versions) ? LAST_OF_DIRECTORY : undefined);
    if (why) {
      spared.set(why, (spared.get(why) ?? 0) + 1);
      continue;
    }
    chosen.push(worker);
    if (ways && isConnected(worker)) ways.workers--;
  }
  return { chosen, spared };
}

function whyBusy(view: View, worker: Worker): string | undefined {
  const { name } = metadataOf(worker);
  if (worker.status?.state === WorkerState.DRAINING) return "draining already";
  if (view.count(ASSIGNMENTS, name) > 0) return "hosting actors";
  if (view.count(LOCAL_SNAPSHOTS, name) > 0) return "holding a paused actor's snapshot";
  return view.count(ENDED_RUNS, name) > 0 ? "holding a crashed actor's files" : undefined;
}

/** A store may be on the worker's own disk, unless its id is the URL of a bucket. */
function directoryOf(worker: Worker): string | undefined {
  const store = worker.status?.agent?.snapshotStore;
  return store?.startsWith("s3://") ? undefined : store;
}

function reachOf(view: View): Map<string, Reach> {
  const reach = new Map<string, Reach>();
  for (const worker of view.each(WORKERS)) {
    const store = directoryOf(worker);
    if (store === undefined) continue;
    const ways = reach.get(store) ?? { workers: 0, versions: "" };
    ways.versions += `${metadataOf(worker).uid}@${metadataOf(worker).version}`;
    if (isConnected(worker) && worker.status?.state !== WorkerState.DRAINING) ways.workers++;
    reach.set(store, ways);
  }
  return reach;
}
