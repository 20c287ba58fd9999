import type { StoreDriver, Head, Reader } from "../store/driver.js";
import { STRIDE } from "../store/scan.js";
import { type Commit, decodeCommit } from "./codec.js";
import type { Product, Rules } from "./command.js";
import { Memory, type View } from "./memory.js";
import { isInMemory, type Table } from "./table.js";

/** Told of every commit, this server's or another's, once and in order. It must not throw. */
export interface Follower {
  /** `view` is as that commit left it. */
  committed(commit: Commit, view: View): void;
  /** Commits were skipped: whatever was derived from them must be worked out afresh. */
  reloaded(): void;
}

/** The tables in memory, and the revision of the store that they reflect. Only the writer's loop moves it. */
export class Mirror<P extends Product> {
  memory: Memory<P["settings"]>;
  head: Head = { storeId: "", revision: 0 };
  /** When, by this process's clock, it last caught up. */
  currentAtMs = performance.now();
  readonly followers: Follower[] = [];
  readonly #tables: readonly Table[];
  readonly #emptyMemory: () => Memory<P["settings"]>;

  constructor({ tables, indexes }: Rules<P>, settings: P["settings"]) {
    this.#tables = tables;
    this.#emptyMemory = () => new Memory({ indexes, settings });
    this.memory = this.#emptyMemory();
  }

  /** Applies the log up to `target` at least. False if the log does not lead there from here. */
  async replay(reader: Reader, target: Head): Promise<boolean> {
    if (target.storeId !== this.head.storeId || target.revision < this.head.revision) return false;
    while (this.head.revision < target.revision) {
      const entries = await reader.log(this.head.revision, STRIDE);
      if (entries.length === 0) return false;
      for (const commit of entries.map((entry) => decodeCommit(this.#tables, entry))) {
        if (commit.revision - commit.changes.length !== this.head.revision) return false;
        for (const { table, key, record, deleted } of commit.changes) {
          if (isInMemory(table)) this.memory.set(table, key, deleted ? undefined : record);
        }
        this.advance(commit);
      }
    }
    this.currentAtMs = performance.now();
    return true;
  }

  async reload(driver: StoreDriver): Promise<void> {
    [this.head, this.memory] = await driver.snapshot(
      async (reader) => [await reader.head(), await this.#emptyMemory().load(reader, this.#tables)] as const,
    );
    this.currentAtMs = performance.now();
    for (const follower of this.followers) follower.reloaded();
  }

  /** Moves past a commit whose changes are in memory already. */
  advance(commit: Commit): void {
    this.head = { storeId: this.head.storeId, revision: commit.revision };
    for (const follower of this.followers) follower.committed(commit, this.memory);
  }
}
