import type { Message } from "@bufbuild/protobuf";
import type { Timestamp } from "@bufbuild/protobuf/wkt";
import type { Clock } from "../../gen/berth/store/v1/store_pb.js";
import type { Key } from "../model/refs.js";
import type { Change } from "./codec.js";
import type { View } from "./memory.js";
import type { Index, IndexValue, RowKey, Table } from "./table.js";

/** The types that the engine carries for the product's rules, and never looks into. */
export interface Product {
  readonly settings: unknown;
  readonly event: unknown;
  readonly measurement: unknown;
}

/** All that a command can see and do. Reads show its own writes, and those of earlier commands in its batch. */
export interface Ledger<P extends Product> extends View {
  /** One object for the whole command, and a different one for the next. */
  readonly time: Timestamp;
  /** The stored clock, which deadlines run on, with the servers' leases. */
  clock: Clock;
  readonly settings: P["settings"];
  /** The span that the command runs in, or empty. Rules store it with the work that they leave to others. */
  traceparent: string;
  newUid(): string;
  get<Row extends Message>(table: Table<Row>, key: Key): Row | undefined;
  /**
   * Says that these rows are about to be read. If any must be fetched, those `ahead` are fetched with it. A batch calls
   * `ahead` once for each missing row, however many commands lack that row.
   */
  need(table: Table, keys: readonly Key[], ahead?: () => Key[]): void;
  /** Whether a row can be read without fetching it. */
  isLoaded(table: Table, key: Key): boolean;
  put<Row extends Message>(table: Table<Row>, record: NoInfer<Row>): void;
  remove<Row extends Message>(table: Table<Row>, record: NoInfer<Row>): void;
  /** Runs `decide` to learn its result, and undoes all that it wrote. */
  rehearse<Result>(decide: (draft: Ledger<P>) => Result): Result;
  /** Leaves the rest of a long job to a later turn. The caller is answered once that has ended too. */
  continueWith(next: Command<P, void>): void;
  /** The event is published only if the command's commit succeeds. */
  announce(event: P["event"]): void;
  /** The measurement is published whatever becomes of the command. */
  measure(measurement: P["measurement"]): void;
}

/** One write to the ledger, as a value. */
export interface Command<P extends Product, Result> {
  /** Says in the log which command met a bug. */
  readonly name: string;
  /** Rows that are not in memory, to be fetched once for the whole batch. Any other makes the command run twice. */
  readonly reads: readonly RowKey[];
  /** The size of its request, if that can be large. The queue of commands is bounded in bytes. */
  readonly bytes?: number;
  /**
   * Does no I/O, assigns to nothing outside, and refuses by throwing. Whatever it wrote before throwing is
   * undone, and it may be run again from the start.
   */
  decide(ledger: Ledger<P>): Result;
}

/** Thrown by a command that must not run yet. It is run again after the first commit that makes `isReady` true. */
export class Postponed extends Error {
  constructor(readonly isReady: (view: View) => boolean) {
    super("a command must wait for other work");
  }
}

/** What the engine is told of the product. */
export interface Rules<P extends Product> {
  readonly tables: readonly Table[];
  readonly indexes: readonly Index<IndexValue, P["settings"]>[];
  /** The commands that must run straight after one that made these changes, in the same commit. */
  followUps(changes: readonly Change[], view: View): Command<P, void>[];
}
