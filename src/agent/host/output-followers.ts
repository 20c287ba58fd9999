import { Readable } from "node:stream";

/** A follower that is further behind misses output. A viewer must not be able to make the workload wait. */
const BEHIND_BYTES_MAX = 1024 * 1024;

/** The streams that follow one workload's output. */
export class OutputFollowers {
  /** With the number of bytes that each has missed since it was last told so. */
  readonly #missed = new Map<Readable, number>();
  #ended = false;

  /** Gives `earlier`, and then all that is appended. Undefined once the output has ended. */
  add(earlier: Uint8Array): Readable | undefined {
    if (this.#ended) return undefined;
    const follower: Readable = new Readable({ read: () => this.#tellOfGap(follower) });
    follower.once("close", () => this.#missed.delete(follower)).push(earlier);
    this.#missed.set(follower, 0);
    return follower;
  }

  append(chunk: Buffer): void {
    for (const [follower, missed] of this.#missed) {
      if (missed > 0 || follower.readableLength > BEHIND_BYTES_MAX)
        this.#missed.set(follower, missed + chunk.length);
      else follower.push(chunk);
    }
  }

  end(): void {
    this.#ended = true;
    for (const follower of this.#missed.keys()) {
      this.#tellOfGap(follower);
      follower.push(null);
    }
    this.#missed.clear();
  }

  #tellOfGap(follower: Readable): void {
    const missed = this.#missed.get(follower);
    if (!missed) return;
    this.#missed.set(follower, 0);
    follower.push(`\n[berth: ${missed} bytes of output were skipped, because the reader was too slow]\n`);
  }
}
