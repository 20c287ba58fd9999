import type { Message } from "@bufbuild/protobuf";
import type { Clock } from "../../gen/berth/store/v1/store_pb.js";
import type { Key } from "../model/refs.js";
import { messageOf } from "../model/text.js";
import { decodeRecord, rowId } from "./codec.js";
import type { LoadedRows } from "./loaded-rows.js";
import type { Memory } from "./memory.js";
import { isInMemory, rowKey, type RowKey, type Table } from "./table.js";

/** Interrupts a command that wants rows which the batch has not loaded. It is run again with them. */
export class RowsNeeded {
  constructor(readonly rows: readonly RowKey[]) {}
}

/** A point that `undo` can return to. */
interface Mark {
  readonly writes: number;
  readonly clock: Clock;
}

/** The state that one batch decides on: the tables in memory, and the rows loaded for it. Every write can be undone. */
export class Workspace<Settings> {
  readonly #journal: { table: Table; key: Key; before: Message | undefined | "not loaded" }[] = [];
  /** What is fetched along with a missing row. A burst of commands may all lack one row, and then share its list. */
  readonly #along = new Map<string, RowKey[]>();

  constructor(
    readonly memory: Memory<Settings>,
    public clock: Clock,
    readonly settings: Settings,
    readonly loaded: LoadedRows = new Map(),
  ) {}

  get mark(): Mark {
    return { writes: this.#journal.length, clock: this.clock };
  }

  has(table: Table, key: Key): boolean {
    return table.inMemory || this.loaded.has(rowId(table.name, key));
  }

  need(table: Table, keys: readonly Key[], ahead?: () => Key[]): void {
    const missing = keys.find((key) => !this.has(table, key));
    if (!missing) return;
    const id = rowId(table.name, missing);
    const rowsOf = (some: readonly Key[]): RowKey[] => some.map((key) => rowKey(table, key));
    if (ahead && !this.#along.has(id)) this.#along.set(id, rowsOf(ahead()));
    // eslint-disable-next-line @typescript-eslint/only-throw-error -- it never leaves the batch, and a stack trace is costly.
    throw new RowsNeeded(rowsOf(keys).concat(this.#along.get(id) ?? []));
  }

  get<Row extends Message>(table: Table<Row>, key: Key): Row | undefined {
    if (isInMemory(table)) return this.memory.get(table, key);
    const id = rowId(table.name, key);
    let record = this.loaded.get(id);
    if (!record) this.need(table, [key]);
    if (record instanceof Uint8Array) this.loaded.set(id, (record = decodeRow(table, key, record)));
    return record as Row | undefined;
  }

  /** A row need not be loaded in order to be replaced or removed. */
  write(table: Table, key: Key, record: Message | undefined): void {
    this.#journal.push({ table, key, before: this.has(table, key) ? this.get(table, key) : "not loaded" });
    this.#set(table, key, record);
  }

  undo({ writes, clock }: Mark): void {
    for (const { table, key, before } of this.#journal.splice(writes).reverse()) {
      if (before === "not loaded") this.loaded.delete(rowId(table.name, key));
      else this.#set(table, key, before);
    }
    this.clock = clock;
  }

  #set(table: Table, key: Key, record: Message | undefined): void {
    if (isInMemory(table)) this.memory.set(table, key, record);
    else this.loaded.set(rowId(table.name, key), record);
  }
}

function decodeRow(table: Table, key: Key, body: Uint8Array): Message {
  try {
    return decodeRecord(table, body);
  } catch (error) {
    throw new Error(`the row ${key.scope}/${key.name} of ${table.name} is damaged: ${messageOf(error)}`);
  }
}
