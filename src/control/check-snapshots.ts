import type { MessageInitShape } from "@bufbuild/protobuf";
import type { StoredSnapshot, StoreReport } from "../../gen/berth/v1/agent_pb.js";
import { type CheckSnapshotsResponseSchema, SnapshotFault } from "../../gen/berth/v1/snapshot_pb.js";
import { ACTORS } from "../domain/actors/tables.js";
import { TABLES } from "../domain/resources.js";
import { Comparison, type Finding } from "../domain/snapshots/comparison.js";
import { WORKERS } from "../domain/workers/tables.js";
import { decodeRecord } from "../ledger/codec.js";
import { Memory } from "../ledger/memory.js";
import { hasFeatures, SHARED_SNAPSHOTS } from "../model/features.js";
import { metadataOf, present } from "../model/refs.js";
import { Refusal } from "../model/refusal.js";
import { isConnected } from "../model/worker.js";
import { scan } from "../store/scan.js";
import { askStoreOf, type StoreQuestion } from "./agents/ask-store.js";
import type { ControlPlane } from "./control-plane.js";

/** A store's listing is held in memory. */
const SNAPSHOTS_PER_STORE_MAX = 2_000_000;
const FINDINGS_LISTED_MAX = 1000;
const REMOVED_AT_ONCE_MAX = 100;

type Server = Pick<ControlPlane, "writer" | "queries" | "answers">;
type Ask = (store: string, request: StoreQuestion) => Promise<StoreReport>;

export async function checkSnapshots(
  server: Server,
  removeUnknown: boolean,
  signal: AbortSignal,
): Promise<MessageInitShape<typeof CheckSnapshotsResponseSchema>> {
  const listers = await listersOf(server);
  const ask: Ask = (store, request) => askStoreOf(server, present(listers.get(store)), request, signal);
  const first = await compare(server, [...listers.keys()], ask);
  // The stores and the ledger are read at different times, so a save or a sweep in between looks like a fault.
  // It cannot do so twice.
  const suspects = new Set(first.findings.map(idOf));
  const {
    snapshots,
    uncheckedStores,
    findings: again,
  } = suspects.size > 0 ? await compare(server, [...listers.keys()], ask) : first;
  const findings = again.filter((each) => suspects.has(idOf(each)));

  const removable = removeUnknown ? findings.filter(({ fault }) => fault === SnapshotFault.UNKNOWN) : [];
  for (const store of listers.keys()) {
    const left = removable.filter((each) => each.store === store).map(({ stored }) => stored);
    while (left.length > 0) await ask(store, { remove: left.splice(-REMOVED_AT_ONCE_MAX) });
  }
  return {
    snapshots: BigInt(snapshots),
    uncheckedStores,
    totalFindings: BigInt(findings.length),
    findings: findings.slice(0, FINDINGS_LISTED_MAX).map(({ fault, store, stored, owner }) => ({
      fault: removeUnknown && fault === SnapshotFault.UNKNOWN ? SnapshotFault.REMOVED : fault,
      store,
      snapshot: nameOf(stored),
      owner,
    })),
  };
}

/** For each store, a worker whose agent can list it now. */
async function listersOf({ writer }: Server): Promise<Map<string, string>> {
  const workers = await writer.look((view) => view.all(WORKERS));
  const able = workers.filter((worker) => isConnected(worker) && hasFeatures(worker, [SHARED_SNAPSHOTS]));
  return new Map(
    able.map((worker) => [present(worker.status?.agent).snapshotStore, metadataOf(worker).name]),
  );
}

async function compare(
  { queries }: Server,
  stores: readonly string[],
  ask: Ask,
): Promise<{ snapshots: number; findings: Finding[]; uncheckedStores: string[] }> {
  const listings = new Map<string, Map<string, StoredSnapshot[]>>();
  let snapshots = 0;
  for (const store of stores) {
    const byActor = new Map<string, StoredSnapshot[]>();
    for (const stored of await list(store, ask)) {
      byActor.set(stored.actorUid, [...(byActor.get(stored.actorUid) ?? []), stored]);
      snapshots++;
    }
    listings.set(store, byActor);
  }
  return queries.read((driver) =>
    driver.snapshot(async (reader) => {
      const comparison = new Comparison(await new Memory().load(reader, TABLES), listings);
      for await (const rows of scan(reader, ACTORS.name))
        for (const { body } of rows) comparison.actor(decodeRecord(ACTORS, body));
      return { snapshots, findings: comparison.finish(), uncheckedStores: [...comparison.uncheckedStores] };
    }),
  );
}

async function list(store: string, ask: Ask): Promise<StoredSnapshot[]> {
  const all: StoredSnapshot[] = [];
  let pageToken = "";
  do {
    const page = await ask(store, { pageToken });
    if (all.push(...page.snapshots) > SNAPSHOTS_PER_STORE_MAX)
      throw new Refusal(
        "LIMIT_EXCEEDED",
        `store ${store} holds over ${SNAPSHOTS_PER_STORE_MAX} snapshots, which is more than can be checked`,
      );
    pageToken = page.nextPageToken;
  } while (pageToken);
  return all;
}

function idOf({ fault, store, stored }: Finding): string {
  return `${fault} ${store} ${nameOf(stored)}`;
}

function nameOf({ actorUid, generation, uuid }: Finding["stored"]): string {
  return `${actorUid}/${generation}-${uuid}`;
}
