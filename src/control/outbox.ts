/**
 * Messages that wait for a stream to take them. A newer message about a subject replaces the older one,
 * so a reader that stalls costs one message for each subject, however often they change.
 */
export class Outbox<Item> implements AsyncIterable<Item> {
  readonly #waiting = new Map<string, Item>();
  #wake: (() => void) | undefined;
  #failure: Error | undefined;

  get size(): number {
    return this.#waiting.size;
  }

  put(subject: string, item: Item): void {
    // Moved to the back, so that it cannot overtake a message that was put before it.
    this.#waiting.delete(subject);
    this.#waiting.set(subject, item);
    this.#wake?.();
  }

  /** Drops what waits, and makes the reader throw. */
  fail(error: Error): void {
    this.#failure ??= error;
    this.#waiting.clear();
    this.#wake?.();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Item> {
    while (!this.#failure) {
      if (this.#waiting.size === 0) await new Promise<void>((resolve) => (this.#wake = resolve));
      for (const [subject, item] of this.#waiting) {
        this.#waiting.delete(subject);
        yield item;
      }
    }
    throw this.#failure;
  }
}
