import type { Row } from "../../gen/berth/store/v1/store_pb.js";
import type { Decision, LedgerEvent } from "../domain/ledger.js";
import { serveWaiters } from "../domain/queue/queue.js";
import { type Change, encodeChange, rowId } from "./codec.js";
import type { Reader } from "../store/driver.js";
import { type Placement, Transaction } from "./transaction.js";
import { RowsNeeded, type Wanted, type Workspace } from "./workspace.js";

/** A decision in the queue, with the caller that waits for it. */
export interface Submission {
  readonly decision: Decision<unknown>;
  readonly wanted: readonly Wanted[];
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
}

/** One commit holds the write lock, so a larger batch would delay every other caller. */
const BATCH_DECISIONS_MAX = 512;
const BATCH_BYTES_MAX = 8 * 1024 * 1024;

/** The decisions that share one commit. Nobody is answered until the commit's outcome is known. */
export class OpenBatch {
  readonly changes: Change[] = [];
  /** `changes`, encoded. */
  readonly rows: Row[] = [];
  readonly events: LedgerEvent[] = [];
  readonly placements: Placement[] = [];
  /** What went wrong in work that has no caller to tell. */
  readonly bugs: unknown[] = [];
  readonly #answers: { submission: Submission; deliver: () => void }[] = [];
  readonly #workspace: Workspace;
  #bytes = 0;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  get decisions(): number {
    return this.#answers.length;
  }

  /** Runs as many decisions from the front of the queue as fit, and takes those off it. */
  async fill(queue: Submission[], reader: Reader): Promise<void> {
    const front = queue.slice(0, BATCH_DECISIONS_MAX);
    try {
      await this.#workspace.load(
        reader,
        front.flatMap(({ wanted }) => wanted),
      );
      for (const submission of front) {
        const first = this.changes.length;
        this.#answers.push({ submission, deliver: await this.#decide(submission, reader) });
        if (this.#workspace.fleet.line.shapes > 0)
          await this.#serveWaiters(this.changes.slice(first), reader);
        if (this.#bytes >= BATCH_BYTES_MAX) break;
      }
    } finally {
      queue.splice(0, this.decisions);
    }
  }

  /** The last write to each row. */
  finalRows(): Row[] {
    return [...new Map(this.rows.map((row) => [rowId(row.table, row), row])).values()];
  }

  answer(): void {
    for (const { deliver } of this.#answers) deliver();
  }

  /** Refusals fail too: they may rest on an earlier decision of this batch, which may never have happened. */
  abandon(error: unknown): void {
    this.#workspace.undo(0);
    for (const { submission } of this.#answers) submission.reject(error);
  }

  /** Returns the function that answers the caller. */
  async #decide(
    { decision, resolve, reject }: Omit<Submission, "wanted">,
    reader: Reader,
  ): Promise<() => void> {
    // Each round loads a row that the last one lacked, so this ends.
    for (;;) {
      const mark = this.#workspace.mark;
      const transaction = new Transaction(this.#workspace);
      let deliver: () => void;
      try {
        const result = decision(transaction);
        this.#keep(transaction);
        deliver = () => resolve(result);
      } catch (error) {
        this.#workspace.undo(mark);
        if (error instanceof RowsNeeded) {
          await this.#workspace.load(reader, error.wanted);
          continue;
        }
        deliver = () => reject(error);
      }
      for (const placement of transaction.placements) this.placements.push(placement);
      return deliver;
    }
  }

  /** Straight after the decision that may have made room, so that no later one can take that room first. */
  async #serveWaiters(changes: readonly Change[], reader: Reader): Promise<void> {
    const workers = changes.flatMap(({ table, key }) => (table === "workers" ? key.name : []));
    if (workers.length === 0) return;
    const reject = (error: unknown): void => void this.bugs.push(error);
    (
      await this.#decide(
        { decision: (ledger) => serveWaiters(ledger, workers), resolve: () => undefined, reject },
        reader,
      )
    )();
  }

  #keep(transaction: Transaction): void {
    // Encoded first, so that a record that cannot be stored fails its own decision and no other.
    for (const row of Array.from(transaction.changes.values(), encodeChange)) {
      this.rows.push(row);
      this.#bytes += row.body.length;
    }
    for (const change of transaction.changes.values()) this.changes.push(change);
    for (const event of transaction.events) this.events.push(event);
    this.#workspace.clock = transaction.clock;
  }
}
