import type { Sink } from "../../model/streams.js";

/**
 * Messages that wait for a stream to take them. A newer message about a subject replaces the older one,
 * so a reader that stalls costs one message for each subject, however often they change.
 */
export class Outbox<Item> {
  readonly #waiting = new Map<string, Item>();
  #wake: (() => void) | undefined;
  #failure: Error | undefined;

  get size(): number {
    return this.#waiting.size;
  }

  /** A message that replaces another takes its place, so that a subject is never named later for changing. */
  put(subject: string, item: Item): void {
    this.#waiting.set(subject, item);
    this.#wake?.();
  }

  /** Moves the subject's message, if one waits, behind all the others. */
  postpone(subject: string): void {
    const item = this.#waiting.get(subject);
    if (item === undefined) return;
    this.#waiting.delete(subject);
    this.#waiting.set(subject, item);
  }

  /** Drops what waits, and makes `sendTo` reject. */
  fail(error: Error): void {
    this.#failure ??= error;
    this.#waiting.clear();
    this.#wake?.();
  }

  async sendTo(sink: Sink<Item>): Promise<never> {
    while (!this.#failure) {
      if (this.#waiting.size === 0) await new Promise<void>((resolve) => (this.#wake = resolve));
      for (const [subject, item] of this.#waiting) {
        this.#waiting.delete(subject);
        await sink(item);
      }
    }
    throw this.#failure;
  }
}
