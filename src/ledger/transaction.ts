import { randomUUID } from "node:crypto";
import type { Message } from "@bufbuild/protobuf";
import type { Timestamp } from "@bufbuild/protobuf/wkt";
import type { Clock } from "../../gen/berth/store/v1/store_pb.js";
import type { Key } from "../model/refs.js";
import { type Change, rowId } from "./codec.js";
import type { Command, Ledger, Product } from "./command.js";
import type { Index, IndexValue, MemoryTable, Table } from "./table.js";
import type { Workspace } from "./workspace.js";

/** One run of one command: the ledger that it sees, and the record of what it did. */
export class Transaction<P extends Product> implements Ledger<P> {
  readonly time: Timestamp = now();
  readonly settings: P["settings"];
  clock: Clock;
  traceparent = "";
  /** The last change to each row. */
  readonly changes = new Map<string, Change>();
  readonly events: P["event"][] = [];
  readonly measurements: P["measurement"][] = [];
  readonly continuations: Command<P, void>[] = [];
  readonly #workspace: Workspace<P["settings"]>;

  constructor(workspace: Workspace<P["settings"]>) {
    this.#workspace = workspace;
    this.settings = workspace.settings;
    this.clock = workspace.clock;
  }

  newUid(): string {
    return randomUUID();
  }

  get<Row extends Message>(table: Table<Row>, key: Key): Row | undefined {
    return this.#workspace.get(table, key);
  }

  inScope<Row extends Message>(table: MemoryTable<Row>, scope: string): Row[] {
    return this.#workspace.memory.inScope(table, scope);
  }

  each<Row extends Message>(table: MemoryTable<Row>, scope?: string): Iterable<Row> {
    return this.#workspace.memory.each(table, scope);
  }

  names(table: MemoryTable, scope: string): Iterable<string> {
    return this.#workspace.memory.names(table, scope);
  }

  all<Row extends Message>(table: MemoryTable<Row>): Row[] {
    return this.#workspace.memory.all(table);
  }

  count(table: MemoryTable, scope?: string): number {
    return this.#workspace.memory.count(table, scope);
  }

  index<Value extends IndexValue>(index: Index<Value>): Value {
    return this.#workspace.memory.index(index);
  }

  need(table: Table, keys: readonly Key[], ahead?: () => Key[]): void {
    this.#workspace.need(table, keys, ahead);
  }

  isLoaded(table: Table, key: Key): boolean {
    return this.#workspace.has(table, key);
  }

  continueWith(next: Command<P, void>): void {
    this.continuations.push(next);
  }

  rehearse<Result>(decide: (draft: Ledger<P>) => Result): Result {
    const { mark } = this.#workspace;
    try {
      return decide(new Transaction(this.#workspace));
    } finally {
      this.#workspace.undo(mark);
    }
  }

  put<Row extends Message>(table: Table<Row>, record: Row): void {
    this.#change(table, record, false);
  }

  remove<Row extends Message>(table: Table<Row>, record: Row): void {
    this.#change(table, record, true);
  }

  announce(event: P["event"]): void {
    this.events.push(event);
  }

  measure(measurement: P["measurement"]): void {
    this.measurements.push(measurement);
  }

  #change(table: Table, record: Message, deleted: boolean): void {
    const key = table.keyOf(record);
    const id = rowId(table.name, key);
    const { before } = this.changes.get(id) ?? {
      before: table.inMemory ? this.#workspace.get(table, key) : undefined,
    };
    this.#workspace.write(table, key, deleted ? undefined : record);
    this.changes.set(id, { table, key, record, deleted, before });
  }
}

/** A literal, since the library's own constructor is slow for something made once for each command. */
function now(): Timestamp {
  const ms = Date.now();
  return {
    $typeName: "google.protobuf.Timestamp",
    seconds: BigInt(Math.floor(ms / 1000)),
    nanos: (ms % 1000) * 1_000_000,
  };
}
