import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";

/** Enough writes that a busy page is copied once for many of them. */
const CHECKPOINT_ROWS = 4000;

/**
 * Copies the WAL into the database on another thread, since that can block for half a second. The
 * writer's own automatic checkpoint then finds little left to copy, and lets the WAL start over.
 */
export class Checkpointer {
  readonly #path: string;
  #thread: Worker | undefined;
  #busy = false;
  #rows = 0;

  constructor(path: string) {
    this.#path = path;
  }

  wrote(rows: number): void {
    this.#rows += rows;
    if (this.#rows < CHECKPOINT_ROWS || this.#busy) return;
    this.#rows = 0;
    this.#busy = true;
    (this.#thread ??= this.#start()).postMessage("checkpoint");
  }

  async stop(): Promise<void> {
    const thread = this.#thread;
    if (thread) await new Promise((resolve) => thread.once("exit", resolve).postMessage("stop"));
  }

  #start(): Worker {
    const script = createRequire(import.meta.url).resolve("#checkpoint-thread");
    return (
      new Worker(script, { workerData: this.#path })
        .on("message", () => (this.#busy = false))
        // Nothing depends on this thread: the writer checkpoints too, and meets and reports the same trouble.
        .on("error", () => undefined)
        .on("exit", () => {
          this.#thread = undefined;
          this.#busy = false;
        })
    );
  }
}
