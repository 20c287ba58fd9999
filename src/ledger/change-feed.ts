import { LRUCache } from "lru-cache";
import type { Key } from "../model/refs.js";
import { Refusal } from "../model/refusal.js";
import type { Bounds, Head } from "../store/driver.js";
import { type Commit, decodeCommit, rowId } from "./codec.js";
import type { Follower } from "./mirror.js";
import type { Queries } from "./queries.js";
import type { Table } from "./table.js";

/** Enough for watchers that keep up never to read the store. */
const RECENT_BYTES_MAX = 16 * 1024 * 1024;
/** About what a decoded record takes beyond its encoded size. */
const DECODED_OVERHEAD_BYTES = 4096;
/** A small part of what the change log keeps, so that the bookmarks of up to some 20,000 quiet watches stay usable. */
const BOOKMARK_EVERY_REVISIONS = 1000;
/** So that bookmarks cost a commit no more than its own changes do, however many watchers are due one. */
const BOOKMARKS_PER_CHANGE_MAX = 0.25;
/** What one watcher takes from the store at a time, and so all that a stalled one holds. */
export const WATCH_STRIDE: Bounds = { rowsMax: 200, bytesMax: 256 * 1024 };

/** The rows that a watcher wants. An empty scope or name matches every one. */
export interface Interest extends Key {
  readonly table: Table;
}

/** It is given a revision up to which nothing has concerned it. */
type Sleeper = (quietThrough: number) => void;

/** The change log as watchers read it: each pulls at its own pace, so none has a buffer that could grow. */
export class ChangeFeed implements Follower {
  readonly #writer: { readonly head: Head };
  readonly #tables: readonly Table[];
  readonly #queries: Queries;
  readonly #watchers = new Set<AbortSignal>();
  /** By interest, so that a commit wakes only those whom it concerns. */
  readonly #sleepers = new Map<string, Set<Sleeper>>();
  /** The same sleepers, each with the revision at which it fell asleep. The earliest come first. */
  readonly #asleepSince = new Map<Sleeper, number>();
  /** Decoded once for all watchers, and kept by the revision that they follow. */
  readonly #recent = new LRUCache<number, Commit>({
    maxSize: RECENT_BYTES_MAX,
    sizeCalculation: ({ bytes, changes }) => bytes + DECODED_OVERHEAD_BYTES * changes.length,
  });
  /** Reads of the log that are under way, by the revision that they start after. */
  readonly #reads = new Map<number, Promise<Commit[]>>();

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
      if (this.#watchers.size === 0) this.#recent.clear();
    });
  }

  /**
   * Waits for a commit of interest after the cursor, or until a bookmark is due. Returns the revision up to which
   * nothing was of interest, and whether there is more to read after that.
   */
  async waitPast(
    { storeId, revision }: Head,
    interest: Interest,
    signal: AbortSignal,
  ): Promise<{ revision: number; more: boolean }> {
    const caughtUp = storeId === this.#writer.head.storeId && revision >= this.#writer.head.revision;
    const quietThrough =
      caughtUp && !signal.aborted ? await this.#sleep(rowId(interest.table.name, interest), signal) : 0;
    signal.throwIfAborted();
    if (storeId !== this.#writer.head.storeId) throw expired("is from another store");
    const reached = Math.max(revision, quietThrough);
    return { revision: reached, more: reached < this.#writer.head.revision };
  }

  /** The next commit or few with changes after a revision. There must be one. */
  async after(revision: number): Promise<Commit[]> {
    const recent = this.#recent.get(revision);
    if (recent) return [recent];
    const read =
      this.#reads.get(revision) ?? this.#read(revision).finally(() => this.#reads.delete(revision));
    this.#reads.set(revision, read);
    const commits = await read;
    if (!commits[0] || revisionBefore(commits[0]) > revision) throw expired("is older than the change log");
    return commits;
  }

  committed(commit: Commit): void {
    if (this.#watchers.size === 0) return;
    const before = revisionBefore(commit);
    this.#recent.set(before, commit);
    for (const { table, key } of commit.changes) {
      const matching = [key, { scope: key.scope, name: "" }, { scope: "", name: "" }];
      this.#wake(
        matching.map((each) => rowId(table.name, each)),
        before,
      );
    }
    let bookmarks = BOOKMARKS_PER_CHANGE_MAX * commit.changes.length;
    for (const [wake, since] of this.#asleepSince) {
      if (bookmarks-- <= 0 || !isBookmarkDue(since, commit.revision)) break;
      wake(commit.revision);
    }
  }

  reloaded(): void {
    this.#recent.clear();
    this.#wake(this.#sleepers.keys(), 0);
  }

  async #read(after: number): Promise<Commit[]> {
    const { storeId } = this.#writer.head;
    const commits = await this.#queries.read(async (driver) =>
      (await driver.log(after, WATCH_STRIDE)).map((entry) => decodeCommit(this.#tables, entry)),
    );
    if (storeId === this.#writer.head.storeId)
      for (const commit of commits) this.#recent.set(revisionBefore(commit), commit);
    return commits;
  }

  #sleep(interest: string, signal: AbortSignal): Promise<number> {
    return new Promise((resolve) => {
      const sleepers = this.#sleepers.get(interest) ?? new Set<Sleeper>();
      const leave = (): void => wake(0);
      const wake: Sleeper = (quietThrough) => {
        signal.removeEventListener("abort", leave);
        this.#asleepSince.delete(wake);
        if (sleepers.delete(wake) && sleepers.size === 0) this.#sleepers.delete(interest);
        resolve(quietThrough);
      };
      this.#sleepers.set(interest, sleepers.add(wake));
      this.#asleepSince.set(wake, this.#writer.head.revision);
      signal.addEventListener("abort", leave);
    });
  }

  #wake(interests: Iterable<string>, quietThrough: number): void {
    for (const interest of interests)
      for (const wake of this.#sleepers.get(interest) ?? []) wake(quietThrough);
  }
}

export function isBookmarkDue(lastMarked: number, revision: number): boolean {
  return Math.floor(lastMarked / BOOKMARK_EVERY_REVISIONS) < Math.floor(revision / BOOKMARK_EVERY_REVISIONS);
}

export function revisionBefore(commit: Commit): number {
  return commit.revision - commit.changes.length;
}

export function expired(why: string): Refusal {
  return new Refusal("BOOKMARK_EXPIRED", `the watch's place ${why}; start again without a bookmark`);
}
