import { EventEmitter, once } from "node:events";
import { GuestError } from "../errors.js";

export type OutputName = "stdout" | "stderr" | "pty";

/** How much of a process's output is kept. A reader that falls this far behind makes the process wait. */
const KEPT_BYTES = 2 ** 20;
/** Each chunk counts as this much more than its length, so that many tiny writes are bounded too. */
const CHUNK_OVERHEAD_BYTES = 128;
const READERS_MAX = 32;
/** How long the place of a named reader is kept after its connection has broken. */
const RETURN_SECONDS = 30;

interface Chunk {
  readonly name: OutputName;
  readonly bytes: Buffer;
  readonly start: number;
  readonly end: number;
}

/** Nothing after a reader's position is dropped. */
interface Place {
  position: number;
  expiry?: NodeJS.Timeout;
}

/**
 * The end of a process's output, and who is reading it. A position counts from the start of the output.
 *
 * Bytes that were sent can still be lost with their connection. So a reader that gives its name moves its place
 * only by acknowledging, and may come back to read on from there. Other readers move theirs as they are sent to.
 */
export class Output {
  readonly #chunks: Chunk[] = [];
  readonly #places = new Map<string | symbol, Place>();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #end = 0;
  #closed = false;
  /** The position after the last chunk that any reader was sent. */
  sent = 0;

  /** The earliest position that is still kept. */
  get start(): number {
    return this.#chunks[0]?.start ?? this.#end;
  }

  get keptBytes(): number {
    return this.#end - this.start;
  }

  /** Whether the writer must wait for a reader. */
  get full(): boolean {
    return !this.#closed && this.#end - this.#needed() >= KEPT_BYTES;
  }

  /** Resolves when there is room for more. What comes after `close` is dropped. */
  async append(name: OutputName, bytes: Buffer): Promise<void> {
    if (this.#closed) return;
    const start = this.#end;
    this.#end += bytes.length + CHUNK_OVERHEAD_BYTES;
    this.#chunks.push({ name, bytes, start, end: this.#end });
    const droppable = Math.min(this.#needed(), this.#end - KEPT_BYTES);
    while (this.#chunks[0] && this.#chunks[0].end <= droppable) this.#chunks.shift();
    this.#changes.emit("change");
    while (this.full) await once(this.#changes, "change");
  }

  close(): void {
    this.#closed = true;
    this.#changes.emit("change");
  }

  /** Sends each chunk after `from`, and resolves at the end of the output. `opened` is called first. */
  async read(
    { name, from, signal }: { name: string; from: number; signal: AbortSignal },
    opened: () => Promise<void>,
    send: (chunk: Chunk) => Promise<void>,
  ): Promise<void> {
    const key = name || Symbol();
    this.release(key);
    if (this.#places.size >= READERS_MAX)
      throw new GuestError("resource_exhausted", `a process can have at most ${READERS_MAX} readers`);
    let position = Math.max(from, this.start);
    const place: Place = { position };
    this.#places.set(key, place);
    try {
      await opened();
      while (this.#places.get(key) === place) {
        const chunk = this.#chunks[this.#chunks.findLastIndex(({ end }) => end <= position) + 1];
        if (chunk) {
          await send(chunk);
          position = chunk.end;
          this.sent = Math.max(this.sent, position);
          if (!name) this.acknowledge(key, position);
        } else if (this.#closed) return;
        else await once(this.#changes, "change", { signal });
      }
      throw new GuestError("failed_precondition", "this reader has left, or has attached again");
    } finally {
      if (this.#places.get(key) === place) {
        if (name && !this.#closed) this.#awaitReturn(name, place);
        else this.release(key);
      }
    }
  }

  acknowledge(key: string | symbol, position: number): void {
    const place = this.#places.get(key);
    if (place) place.position = Math.max(place.position, position);
    this.#changes.emit("change");
  }

  release(key: string | symbol): void {
    clearInterval(this.#places.get(key)?.expiry);
    this.#places.delete(key);
    this.#changes.emit("change");
  }

  /** It counts ticks rather than reading the clock, so that time spent suspended does not count. */
  #awaitReturn(name: string, place: Place): void {
    let seconds = 0;
    place.expiry = setInterval(() => {
      if (++seconds >= RETURN_SECONDS) this.release(name);
    }, 1000);
  }

  #needed(): number {
    return Math.min(this.#end, ...Array.from(this.#places.values(), ({ position }) => position));
  }
}
