import type { Row } from "../../gen/berth/store/v1/store_pb.js";
import type { Reader } from "../store/driver.js";
import { attempt, type Effects, type Outcome } from "./attempt.js";
import { type Change, rowId } from "./codec.js";
import type { Submission } from "./command-queue.js";
import type { Command, Product, Rules } from "./command.js";
import { fetchRows } from "./loaded-rows.js";
import { RowsNeeded, type Workspace } from "./workspace.js";

// Whoever holds the write lock holds up every replica. So a batch stops taking commands from a queue at the
// first of these limits, and the rest wait for the next turn.

export const COMMANDS_MAX = 512;
const BYTES_MAX = 8 * 1024 * 1024;
/** Time spent deciding. Waiting for the store does not count, or a distant one would get tiny batches. */
const DECIDING_MS_MAX = 40;
/** Fetches of rows that no command had listed in its `reads`. */
const EXTRA_FETCHES_MAX = 2;

export interface Decided<P extends Product> {
  readonly submission: Submission<P>;
  readonly outcome: Outcome;
  readonly continuations: readonly Command<P, void>[];
}

/** The commands that share one commit. Nobody is answered until the commit's outcome is known. */
export class OpenBatch<P extends Product> {
  readonly decided: Decided<P>[] = [];
  readonly changes: Change[] = [];
  /** `changes`, encoded. */
  readonly rows: Row[] = [];
  readonly events: P["event"][] = [];
  readonly measurements: P["measurement"][] = [];
  /** The errors of follow-ups, which have no caller to tell. */
  readonly bugs: { readonly name: string; readonly error: unknown }[] = [];
  readonly #workspace: Workspace<P["settings"]>;
  readonly #rules: Rules<P>;
  #bytes = 0;

  constructor(workspace: Workspace<P["settings"]>, rules: Rules<P>) {
    this.#workspace = workspace;
    this.#rules = rules;
  }

  /** The size of the encoded changes. */
  get bytes(): number {
    return this.#bytes;
  }

  /** Runs as many commands from the front of the queue as fit, in order, and takes those off it. */
  async fill(queue: Submission<P>[], reader: Reader, most = COMMANDS_MAX): Promise<void> {
    const front = queue.slice(0, most);
    const bytesMax = this.#bytes + BYTES_MAX;
    let [taken, decidingMs, fetches] = [0, 0, 0];
    try {
      await fetchRows(this.#workspace.loaded, reader, front);
      for (let next = front[0]; next; next = front[taken]) {
        const startMs = performance.now();
        const effects = this.#attempt(next);
        decidingMs += performance.now() - startMs;
        if (effects) {
          this.#keep(next, effects);
          taken++;
          if (decidingMs >= DECIDING_MS_MAX || this.#bytes >= bytesMax) return;
        } else {
          if (fetches++ === EXTRA_FETCHES_MAX) return;
          this.#lookAhead(front.slice(taken + 1));
          await fetchRows(this.#workspace.loaded, reader, front.slice(taken));
        }
      }
    } finally {
      queue.splice(0, taken);
    }
  }

  /** The last write to each row. */
  finalRows(): Row[] {
    return [...new Map(this.rows.map((row) => [rowId(row.table, row), row])).values()];
  }

  /** Undefined if the command lacks rows. Those join its `reads`, so that it gets further next time. */
  #attempt(submission: Submission<P>): [Effects<P>, ...Effects<P>[]] | undefined {
    const effects = attempt(submission.command, this.#workspace, this.#rules);
    if (!(effects instanceof RowsNeeded)) return effects;
    submission.reads = [...submission.reads, ...effects.rows];
    return undefined;
  }

  /** Tries commands only to learn which rows they lack, so that one fetch serves them all. */
  #lookAhead(submissions: readonly Submission<P>[]): void {
    const [{ mark }, untilMs] = [this.#workspace, performance.now() + DECIDING_MS_MAX / 4];
    for (const submission of submissions) if (performance.now() < untilMs) this.#attempt(submission);
    this.#workspace.undo(mark);
  }

  #keep(submission: Submission<P>, all: readonly [Effects<P>, ...Effects<P>[]]): void {
    const [own] = all;
    this.decided.push({
      submission,
      outcome: own.outcome,
      continuations: all.flatMap(({ continuations }) => continuations),
    });
    for (const effects of all) {
      const { name, outcome, changes, rows, events, measurements } = effects;
      if (effects !== own && "error" in outcome) this.bugs.push({ name, error: outcome.error });
      for (const row of rows) {
        this.rows.push(row);
        this.#bytes += row.body.length;
      }
      for (const change of changes) this.changes.push(change);
      for (const event of events) this.events.push(event);
      for (const measurement of measurements) this.measurements.push(measurement);
    }
  }
}
