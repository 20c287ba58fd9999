import PQueue from "p-queue";
import type { Task } from "../driver.js";

type QueuedTask = Pick<Task, "signal" | "advanced">;

/** Limits how many tasks run at once. The others wait in order, and one whose signal aborts leaves the queue. */
export class WorkQueue {
  readonly #queue: PQueue;
  readonly #waiting = new Set<QueuedTask>();

  constructor(concurrency: number) {
    this.#queue = new PQueue({ concurrency });
  }

  /** The progress that `work` reports also counts for the tasks that wait, so that they do not miss their deadlines. */
  async run<Result>(task: QueuedTask, work: (advanced: () => void) => Promise<Result>): Promise<Result> {
    task.signal.throwIfAborted();
    // p-queue hears of an abort only while the task waits. Later, it would reject before the work had cleaned up.
    const wait = new AbortController();
    const leave = (): void => {
      this.#waiting.delete(task);
      wait.abort(task.signal.reason);
    };
    task.signal.addEventListener("abort", leave);
    this.#waiting.add(task);
    const start = (): Promise<Result> => {
      task.signal.removeEventListener("abort", leave);
      this.#waiting.delete(task);
      return work(() => [task, ...this.#waiting].forEach((each) => each.advanced?.()));
    };
    return this.#queue.add(start, { signal: wait.signal });
  }

  idle(): Promise<void> {
    return this.#queue.onIdle();
  }
}
