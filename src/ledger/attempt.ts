import type { Row } from "../../gen/berth/store/v1/store_pb.js";
import { type Change, encodeChange } from "./codec.js";
import type { Command, Product, Rules } from "./command.js";
import { Transaction } from "./transaction.js";
import { RowsNeeded, type Workspace } from "./workspace.js";

export type Outcome = { readonly result: unknown } | { readonly error: unknown };

/** What one run of a command did. After an error, only its measurements are left. */
export interface Effects<P extends Product> {
  readonly name: string;
  readonly outcome: Outcome;
  readonly changes: readonly Change[];
  /** `changes`, encoded. */
  readonly rows: readonly Row[];
  readonly events: readonly P["event"][];
  readonly measurements: readonly P["measurement"][];
  readonly continuations: readonly Command<P, void>[];
}

/** Runs a command, and then its follow-ups. If any of them lacks a row, all are undone. */
export function attempt<P extends Product>(
  command: Command<P, unknown>,
  workspace: Workspace<P["settings"]>,
  rules: Rules<P>,
): [own: Effects<P>, ...followUps: Effects<P>[]] | RowsNeeded {
  const { mark } = workspace;
  try {
    const own = run(command, workspace);
    return [own, ...rules.followUps(own.changes, workspace.memory).map((each) => run(each, workspace))];
  } catch (error) {
    if (!(error instanceof RowsNeeded)) throw error;
    workspace.undo(mark);
    return error;
  }
}

function run<P extends Product>(
  command: Command<P, unknown>,
  workspace: Workspace<P["settings"]>,
): Effects<P> {
  const [{ name }, { mark }] = [command, workspace];
  const transaction = new Transaction<P>(workspace);
  const { events, measurements, continuations } = transaction;
  try {
    const outcome = { result: command.decide(transaction) };
    const changes = [...transaction.changes.values()];
    // Encoded here, so that a record that cannot be stored fails its own command and no other.
    const rows = changes.map(encodeChange);
    workspace.clock = transaction.clock;
    return { name, outcome, changes, rows, events, measurements, continuations };
  } catch (error) {
    if (error instanceof RowsNeeded) throw error;
    workspace.undo(mark);
    return { name, outcome: { error }, changes: [], rows: [], events: [], measurements, continuations: [] };
  }
}
