import type { LogEntry } from "../store/driver.js";

/** How far a reader of the change log may fall behind before it must start afresh: some 30 MB of log. */
const REVISIONS_KEPT = 100_000;
/** The log is trimmed in steps of this many revisions, not at every commit. */
const STEP_REVISIONS = 1000;
/** Large templates would make those revisions gigabytes. The log keeps one to two times this much of them. */
const BYTES_KEPT = 128 * 1024 * 1024;

/** Decides when the old end of the change log goes. */
export class LogTrimmer {
  #trimmedAt = 0;
  #markedAt = 0;
  #bytesSinceMark = 0;

  constructor(private readonly revisionsKept = REVISIONS_KEPT) {}

  /** The revision through which the commit of this entry should trim, if it should. */
  after({ revision, body }: LogEntry): number | undefined {
    this.#bytesSinceMark += body.length;
    if (this.#bytesSinceMark > BYTES_KEPT) {
      const through = this.#markedAt;
      [this.#markedAt, this.#bytesSinceMark] = [revision, 0];
      return through;
    }
    if (Math.abs(revision - this.#trimmedAt) < Math.min(STEP_REVISIONS, this.revisionsKept)) return undefined;
    this.#trimmedAt = revision;
    return revision - this.revisionsKept;
  }
}
