import type { Command, Postponed, Product } from "./command.js";
import type { View } from "./memory.js";
import type { RowKey } from "./table.js";

/** A command in the queue, with the caller that waits for it. */
export interface Submission<P extends Product> {
  readonly command: Command<P, unknown>;
  /** The rows that it has listed, and those that it has been found to need since. */
  reads: readonly RowKey[];
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
}

/** The commands that wait for a turn. Each batch takes some calls and some background work, so neither starves the other. */
export class CommandQueue<P extends Product> {
  /** These join the front of `calls` when the next turn begins. */
  readonly urgent: Submission<P>[] = [];
  readonly calls: Submission<P>[] = [];
  readonly background: Submission<P>[] = [];
  readonly #postponed = new Map<Submission<P>, Postponed>();

  get isEmpty(): boolean {
    return this.urgent.length + this.calls.length + this.background.length === 0;
  }

  /** How many callers wait. Background work is not counted, since those who submit it bound it. */
  get callers(): number {
    return this.calls.length + this.#postponed.size;
  }

  postpone(submission: Submission<P>, until: Postponed): void {
    this.#postponed.set(submission, until);
  }

  /** Moves the urgent commands, and the postponed ones that are ready, to the front. Nothing may be running. */
  promote(view: View): void {
    const ready = [...this.#postponed].filter(([, { isReady }]) => isReady(view)).map(([each]) => each);
    for (const submission of ready) this.#postponed.delete(submission);
    this.calls.unshift(...this.urgent.splice(0), ...ready);
  }

  /** Fails all but the urgent commands, which get a turn of their own. */
  rejectAll(error: () => Error): void {
    for (const { reject } of [
      ...this.calls.splice(0),
      ...this.background.splice(0),
      ...this.#postponed.keys(),
    ])
      reject(error());
    this.#postponed.clear();
  }
}
