import type { Row } from "../../gen/berth/store/v1/store_pb.js";
import type { Reader } from "../store/driver.js";
import { type Change, encodeChange, rowId } from "./codec.js";
import type { Command, Product, Rules } from "./command.js";
import { Transaction } from "./transaction.js";
import { RowsNeeded, type Workspace } from "./workspace.js";

/** A command in the queue, with the caller that waits for it. */
export interface Submission<P extends Product> {
  readonly command: Command<P, unknown>;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
}

type Outcome = { readonly result: unknown } | { readonly error: unknown };

/** One commit holds the write lock, so a larger batch would delay every other caller. */
const BATCH_COMMANDS_MAX = 512;
const BATCH_BYTES_MAX = 8 * 1024 * 1024;

/** The commands that share one commit. Nobody is answered until the commit's outcome is known. */
export class OpenBatch<P extends Product> {
  readonly changes: Change[] = [];
  /** `changes`, encoded. */
  readonly rows: Row[] = [];
  readonly events: P["event"][] = [];
  readonly measurements: P["measurement"][] = [];
  /** The errors of follow-ups, which have no caller to tell. */
  readonly bugs: { readonly name: string; readonly error: unknown }[] = [];
  readonly #decided: { submission: Submission<P>; outcome: Outcome }[] = [];
  readonly #workspace: Workspace<P["settings"]>;
  readonly #rules: Rules<P>;
  #bytes = 0;

  constructor(workspace: Workspace<P["settings"]>, rules: Rules<P>) {
    this.#workspace = workspace;
    this.#rules = rules;
  }

  get commands(): number {
    return this.#decided.length;
  }

  /** Runs as many commands from the front of the queue as fit, and takes those off it. */
  async fill(queue: Submission<P>[], reader: Reader): Promise<void> {
    const front = queue.slice(0, BATCH_COMMANDS_MAX);
    try {
      await this.#workspace.load(
        reader,
        front.flatMap(({ command }) => command.reads),
      );
      for (const submission of front) {
        const first = this.changes.length;
        this.#decided.push({ submission, outcome: await this.#decide(submission.command, reader) });
        for (const followUp of this.#rules.followUps(this.changes.slice(first), this.#workspace.memory)) {
          const outcome = await this.#decide(followUp, reader);
          if ("error" in outcome) this.bugs.push({ name: followUp.name, error: outcome.error });
        }
        if (this.#bytes >= BATCH_BYTES_MAX) break;
      }
    } finally {
      queue.splice(0, this.commands);
    }
  }

  /** The last write to each row. */
  finalRows(): Row[] {
    return [...new Map(this.rows.map((row) => [rowId(row.table, row), row])).values()];
  }

  answer(): void {
    for (const { submission, outcome } of this.#decided) {
      if ("error" in outcome) submission.reject(outcome.error);
      else submission.resolve(outcome.result);
    }
  }

  /** Refusals fail too: they may rest on an earlier command of this batch, which may never have happened. */
  abandon(error: unknown): void {
    this.#workspace.undo(0);
    for (const { submission } of this.#decided) submission.reject(error);
  }

  async #decide(command: Command<P, unknown>, reader: Reader): Promise<Outcome> {
    // Each round loads a row that the last one lacked, so this ends.
    for (;;) {
      const mark = this.#workspace.mark;
      const transaction = new Transaction<P>(this.#workspace);
      let outcome: Outcome;
      try {
        outcome = { result: command.decide(transaction) };
        this.#keep(transaction);
      } catch (error) {
        this.#workspace.undo(mark);
        if (error instanceof RowsNeeded) {
          await this.#workspace.load(reader, error.rows);
          continue;
        }
        outcome = { error };
      }
      for (const measurement of transaction.measurements) this.measurements.push(measurement);
      return outcome;
    }
  }

  #keep(transaction: Transaction<P>): void {
    // Encoded first, so that a record that cannot be stored fails its own command and no other.
    for (const row of Array.from(transaction.changes.values(), encodeChange)) {
      this.rows.push(row);
      this.#bytes += row.body.length;
    }
    for (const change of transaction.changes.values()) this.changes.push(change);
    for (const event of transaction.events) this.events.push(event);
    this.#workspace.clock = transaction.clock;
  }
}
