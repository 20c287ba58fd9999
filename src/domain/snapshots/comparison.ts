import type { Actor, Snapshot } from "../../../gen/ateapi/actor_pb.js";
import type { StoredSnapshot } from "../../../gen/berth/v1/agent_pb.js";
import { SnapshotFault } from "../../../gen/berth/v1/snapshot_pb.js";
import type { View } from "../../ledger/memory.js";
import { durableSnapshot } from "../../model/actor.js";
import { metadataOf, pathOf, present } from "../../model/refs.js";
import { TAGS } from "../tags/tables.js";
import { PENDING_DELETIONS, SHARED, sharedKey } from "./tables.js";

export interface Finding {
  readonly fault: SnapshotFault;
  readonly store: string;
  readonly stored: Pick<StoredSnapshot, "actorUid" | "generation" | "uuid">;
  readonly owner: string;
}

/** What each store holds, by the uid of the actor that wrote it. */
export type Listings = ReadonlyMap<string, ReadonlyMap<string, readonly StoredSnapshot[]>>;

/** Holds the ledger against listings of the snapshot stores. Actors are fed in one by one. */
export class Comparison {
  /** Those that the ledger names, and that have no listing. */
  readonly uncheckedStores = new Set<string>();
  readonly #findings: Finding[] = [];
  readonly #judged = new Set<StoredSnapshot>();

  constructor(
    private readonly view: View,
    private readonly listings: Listings,
  ) {
    for (const tag of view.all(TAGS))
      this.#expect(present(tag.status?.snapshot), "", `tag ${pathOf(metadataOf(tag))}`);
  }

  actor(actor: Actor): void {
    const [{ uid }, owner] = [metadataOf(actor), `actor ${pathOf(metadataOf(actor))}`];
    const { crash, lastAssignedGeneration } = present(actor.status);
    const last = durableSnapshot(actor);
    for (const named of [last, crash?.salvage?.snapshot])
      if (named?.durableSnapshot) this.#expect(named, uid, owner);

    for (const [store, byActor] of this.listings) {
      for (const stored of byActor.get(uid) ?? []) {
        // While the actor exists, its own sweeps decide what goes. An older one may be all that a recovery can use.
        if (this.#judged.has(stored)) continue;
        this.#judged.add(stored);
        if (stored.generation > lastAssignedGeneration && !stored.partial)
          this.#findings.push({ fault: SnapshotFault.NEWER, store, stored, owner });
      }
    }
  }

  finish(): Finding[] {
    for (const [store, byActor] of this.listings)
      for (const stored of [...byActor.values()].flat())
        if (!this.#judged.has(stored) && !this.#isKnown(store, stored))
          this.#findings.push({ fault: SnapshotFault.UNKNOWN, store, stored, owner: "" });
    return this.#findings;
  }

  #expect({ store, writerUid, generation, uuid }: Snapshot, ownUid: string, owner: string): void {
    const [byActor, actorUid] = [this.listings.get(store), writerUid || ownUid];
    const stored = byActor?.get(actorUid)?.find((each) => each.uuid === uuid && !each.partial);
    if (stored) this.#judged.add(stored);
    else if (!byActor) this.uncheckedStores.add(store);
    else
      this.#findings.push({
        fault: SnapshotFault.MISSING,
        store,
        stored: { actorUid, generation, uuid },
        owner,
      });
  }

  /** Whether it is shared, or a sweep of it is pending. */
  #isKnown(store: string, { actorUid, generation, uuid }: StoredSnapshot): boolean {
    const sweep = this.view.get(PENDING_DELETIONS, { scope: store, name: actorUid })?.sweep;
    return (
      generation < (sweep?.keepFromGeneration ?? 0) ||
      this.view.get(SHARED, sharedKey({ writerUid: actorUid, uuid })) !== undefined
    );
  }
}
