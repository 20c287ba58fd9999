import { type FleetTable, isFleetTable, type Records } from "../domain/tables.js";
import { Fleet } from "../scheduler/fleet.js";
import type { Policy } from "../scheduler/shape.js";
import { type Commit, decodeCommit } from "./codec.js";
import type { Driver, Head, Reader } from "../store/driver.js";
import { loadFleet, STRIDE } from "../store/scan.js";

/** Told of every commit, this server's or another's, once and in order. It must not throw. */
export interface Follower {
  /** `fleet` is as that commit left it. */
  committed(commit: Commit, fleet: Fleet): void;
  /** Commits were skipped: whatever was derived from them must be worked out afresh. */
  reloaded(): void;
}

/** The fleet in memory, and the revision of the store that it reflects. Only the writer's loop moves it. */
export class Mirror {
  fleet: Fleet;
  head: Head = { storeId: "", revision: 0 };
  /** When, by this process's clock, it last caught up. */
  currentAtMs = performance.now();
  readonly followers: Follower[] = [];
  readonly #policy: Policy;

  constructor(policy: Policy) {
    this.#policy = policy;
    this.fleet = new Fleet(policy);
  }

  /** Applies the log up to `target` at least. False if the log does not lead there from here. */
  async replay(reader: Reader, target: Head): Promise<boolean> {
    if (target.storeId !== this.head.storeId || target.revision < this.head.revision) return false;
    while (this.head.revision < target.revision) {
      const entries = await reader.log(this.head.revision, STRIDE);
      if (entries.length === 0) return false;
      for (const commit of entries.map(decodeCommit)) {
        if (commit.revision - commit.changes.length !== this.head.revision) return false;
        for (const { table, key, record, deleted } of commit.changes) {
          if (isFleetTable(table))
            this.fleet.set(table, key, deleted ? undefined : (record as Records[FleetTable]));
        }
        this.advance(commit);
      }
    }
    this.currentAtMs = performance.now();
    return true;
  }

  async reload(driver: Driver): Promise<void> {
    [this.head, this.fleet] = await driver.snapshot(
      async (reader) => [await reader.head(), await loadFleet(reader, new Fleet(this.#policy))] as const,
    );
    this.currentAtMs = performance.now();
    for (const follower of this.followers) follower.reloaded();
  }

  /** Moves past a commit whose changes the fleet holds already. */
  advance(commit: Commit): void {
    this.head = { storeId: this.head.storeId, revision: commit.revision };
    for (const follower of this.followers) follower.committed(commit, this.fleet);
  }
}
