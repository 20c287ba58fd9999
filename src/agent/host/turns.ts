import type { Task } from "../driver.js";

/** Runs a number of tasks at once. The others wait in order, and one whose signal aborts gives up its place. */
export class Turns {
  #room: number;
  readonly #waiting = new Set<() => void>();
  readonly #behind = new Set<Task>();

  constructor(room: number) {
    this.#room = room;
  }

  async take<Result>(task: () => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    signal?.throwIfAborted();
    if (this.#room > 0) this.#room--;
    else await this.#wait(signal);
    try {
      return await task();
    } finally {
      const [next] = this.#waiting;
      if (next && this.#waiting.delete(next)) next();
      else this.#room++;
    }
  }

  /** As `take`, for work with a deadline. While a task waits, the progress of those before it counts as its own. */
  takeFor<Result>(task: Task, work: (advanced: () => void) => Promise<Result>): Promise<Result> {
    const advanced = (): void => [task, ...this.#behind].forEach((each) => each.advanced?.());
    const run = (): Promise<Result> => {
      this.#behind.delete(task);
      return work(advanced);
    };
    this.#behind.add(task);
    return this.take(run, task.signal).finally(() => this.#behind.delete(task));
  }

  #wait(signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#waiting.add(resolve);
      signal?.addEventListener("abort", () => {
        if (this.#waiting.delete(resolve)) reject(signal.reason as Error);
      });
    });
  }
}
