import { Refusal } from "../model/refusal.js";
import type { Bounds, Head } from "../store/driver.js";
import { type Commit, decodeCommit } from "./codec.js";
import type { Follower } from "./mirror.js";
import type { Queries } from "./queries.js";
import type { Table } from "./table.js";

/** Enough for watchers that keep up never to read the store. */
const RECENT_CHANGES_MAX = 4096;
/** What one watcher takes from the store at a time, and so all that a stalled one holds. */
export const WATCH_STRIDE: Bounds = { rowsMax: 200, bytesMax: 256 * 1024 };

/** The change log as watchers read it: each pulls at its own pace, so none has a buffer that could grow. */
export class ChangeFeed implements Follower {
  readonly #writer: { readonly head: Head };
  readonly #tables: readonly Table[];
  readonly #queries: Queries;
  readonly #watchers = new Set<AbortSignal>();
  readonly #sleepers = new Map<AbortSignal, () => void>();
  #recent: Commit[] = [];
  #recentChanges = 0;

  constructor(writer: { readonly head: Head }, queries: Queries, tables: readonly Table[]) {
    this.#tables = tables;
    this.#writer = writer;
    this.#queries = queries;
  }

  get watchers(): number {
    return this.#watchers.size;
  }

  /** Counts a watcher until its signal is aborted, as that of every stream is in the end. */
  join(signal: AbortSignal): void {
    signal.throwIfAborted();
    this.#watchers.add(signal);
    signal.addEventListener("abort", () => {
      this.#watchers.delete(signal);
      this.#sleepers.get(signal)?.();
      this.#sleepers.delete(signal);
    });
  }

  /** The next commit or few with changes after the cursor, once there is one. */
  async after({ storeId, revision }: Head, signal: AbortSignal): Promise<Commit[]> {
    while (
      !signal.aborted &&
      storeId === this.#writer.head.storeId &&
      revision >= this.#writer.head.revision
    ) {
      await new Promise<void>((resolve) => this.#sleepers.set(signal, resolve));
    }
    signal.throwIfAborted();
    if (storeId !== this.#writer.head.storeId) throw expired("is from another store");
    const recent = this.#recent.findLast((commit) => revisionBefore(commit) <= revision);
    if (recent) return [recent];

    const commits = await this.#queries.read(async (driver) =>
      (await driver.log(revision, WATCH_STRIDE)).map((entry) => decodeCommit(this.#tables, entry)),
    );
    if (!commits[0] || revisionBefore(commits[0]) > revision) throw expired("is older than the change log");
    return commits;
  }

  committed(commit: Commit): void {
    if (this.#watchers.size === 0) {
      this.reloaded();
      return;
    }
    this.#recent.push(commit);
    this.#recentChanges += commit.changes.length;
    while (this.#recentChanges > RECENT_CHANGES_MAX)
      this.#recentChanges -= this.#recent.shift()?.changes.length ?? 0;
    this.#wake();
  }

  reloaded(): void {
    this.#recent = [];
    this.#recentChanges = 0;
    this.#wake();
  }

  #wake(): void {
    for (const wake of this.#sleepers.values()) wake();
    this.#sleepers.clear();
  }
}

export function revisionBefore(commit: Commit): number {
  return commit.revision - commit.changes.length;
}

export function expired(why: string): Refusal {
  return new Refusal("BOOKMARK_EXPIRED", `the watch's place ${why}; start again without a bookmark`);
}
