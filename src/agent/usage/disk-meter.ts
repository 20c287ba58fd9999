import PQueue from "p-queue";
import { delay } from "../delay.js";

/** Each count is a process that keeps a core busy. */
const COUNTS_AT_ONCE_MAX = 4;
/** Enough for tens of millions of files. */
const COUNT_MS_MAX = 5 * 60_000;
/** A caller gets the last count again for this long, or for ten times as long as it took. */
const REUSE_MS_MIN = 1000;
const REUSE_FACTOR = 10;
/** After this, a caller gets an older count rather than none: the server waits only ten seconds. */
const FRESH_WAIT_MS_MAX = 5000;

/** Shared by all the sandboxes in this process, since they share its cores. */
const counts = new PQueue({ concurrency: COUNTS_AT_ONCE_MAX });

export interface DiskCount {
  readonly bytes: number;
  readonly tookMs: number;
  /** By `performance.now`. */
  readonly endedMs: number;
}

/** Counts the disk that one sandbox's files take, and keeps the cost of that bounded. */
export class DiskMeter {
  readonly #countBytes: (signal: AbortSignal) => Promise<number>;
  readonly #close = new AbortController();
  #last: DiskCount | undefined;
  /** The one count that all callers of `recentBytes` wait for. */
  #refresh: Promise<unknown> | undefined;

  constructor(countBytes: (signal: AbortSignal) => Promise<number>) {
    this.#countBytes = countBytes;
  }

  get closed(): AbortSignal {
    return this.#close.signal;
  }

  /** Counts afresh. It goes ahead of the counts for `recentBytes`, since a limit depends on it. */
  count(): Promise<DiskCount> {
    return counts.add(() => this.#count(), { priority: 1 });
  }

  /** A figure that may be some seconds old. Rejects if there is none yet. */
  async recentBytes(): Promise<number> {
    const { tookMs = 0, endedMs = -Infinity } = this.#last ?? {};
    if (performance.now() - endedMs > Math.max(REUSE_MS_MIN, REUSE_FACTOR * tookMs)) {
      this.#refresh ??= counts.add(() => this.#count()).finally(() => (this.#refresh = undefined));
      const waited = new AbortController();
      await Promise.race([this.#refresh, delay(FRESH_WAIT_MS_MAX, waited.signal)]).finally(() =>
        waited.abort(),
      );
    }
    if (!this.#last) throw new Error("its files are still being counted");
    return this.#last.bytes;
  }

  close(): void {
    this.#close.abort();
  }

  async #count(): Promise<DiskCount> {
    this.closed.throwIfAborted();
    const startMs = performance.now();
    const stop = new AbortController();
    void delay(COUNT_MS_MAX, stop.signal).then(() => stop.abort());
    const abort = (): void => stop.abort();
    this.closed.addEventListener("abort", abort, { signal: stop.signal });
    const bytes = await this.#countBytes(stop.signal).finally(abort);
    const endedMs = performance.now();
    return (this.#last = { bytes, tookMs: endedMs - startMs, endedMs });
  }
}
