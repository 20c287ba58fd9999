import type { Message } from "@bufbuild/protobuf";
import type { Key } from "../model/refs.js";
import type { Reader } from "../store/driver.js";
import { scan } from "../store/scan.js";
import { decodeRecord } from "./codec.js";
import { type Index, type IndexValue, isInMemory, type MemoryTable, type Table } from "./table.js";

/** Reads the tables that are held in memory, and their indexes. */
export interface View {
  get<Row extends Message>(table: MemoryTable<Row>, key: Key): Row | undefined;
  inScope<Row extends Message>(table: MemoryTable<Row>, scope: string): Row[];
  /** As `inScope` or `all` without the copy, for a reader that stops early and writes nothing meanwhile. */
  each<Row extends Message>(table: MemoryTable<Row>, scope?: string): Iterable<Row>;
  names(table: MemoryTable, scope: string): Iterable<string>;
  all<Row extends Message>(table: MemoryTable<Row>): Row[];
  count(table: MemoryTable, scope?: string): number;
  index<Value extends IndexValue>(index: Index<Value>): Value;
}

/** One table's rows by scope and name, and what is derived from them. */
interface Held {
  readonly scopes: Map<string, Map<string, Message>>;
  readonly indexes: IndexValue[];
  size: number;
}

export class Memory<Settings = unknown> implements View {
  readonly #tables = new Map<Table, Held>();
  readonly #indexes = new Map<Index, IndexValue>();

  constructor(indexed?: {
    readonly indexes: readonly Index<IndexValue, Settings>[];
    readonly settings: Settings;
  }) {
    if (!indexed) return;
    for (const index of indexed.indexes) {
      const value = index.create(indexed.settings);
      this.#indexes.set(index, value);
      this.#held(index.table).indexes.push(value);
    }
  }

  /** Reads every row of the tables that are held in memory. */
  async load(reader: Reader, tables: readonly Table[]): Promise<this> {
    for (const table of tables.filter(isInMemory)) {
      for await (const rows of scan(reader, table.name))
        for (const row of rows) this.set(table, row, decodeRecord(table, row.body));
    }
    return this;
  }

  get<Row extends Message>(table: MemoryTable<Row>, key: Key): Row | undefined {
    return this.#rows(table, key.scope)?.get(key.name);
  }

  inScope<Row extends Message>(table: MemoryTable<Row>, scope: string): Row[] {
    return [...this.each(table, scope)];
  }

  each<Row extends Message>(table: MemoryTable<Row>, scope?: string): Iterable<Row> {
    return scope === undefined ? this.#inEveryScope(table) : (this.#rows(table, scope)?.values() ?? []);
  }

  names(table: MemoryTable, scope: string): Iterable<string> {
    return this.#rows(table, scope)?.keys() ?? [];
  }

  all<Row extends Message>(table: MemoryTable<Row>): Row[] {
    return [...this.#held(table).scopes.keys()].flatMap((scope) => this.inScope(table, scope));
  }

  count(table: MemoryTable, scope?: string): number {
    return scope === undefined ? this.#held(table).size : (this.#rows(table, scope)?.size ?? 0);
  }

  index<Value extends IndexValue>(index: Index<Value>): Value {
    const value = this.#indexes.get(index);
    if (!value) throw new Error(`an index of ${index.table.name} is in no resource's list`);
    return value as Value;
  }

  /** Given undefined, removes the record. */
  set<Row extends Message>(table: MemoryTable<Row>, key: Key, record: Row | undefined): void {
    const held = this.#held(table);
    const rows = held.scopes.get(key.scope) ?? new Map<string, Message>();
    const before = rows.get(key.name);
    for (const index of held.indexes) index.replace(before, record);
    if (record) rows.set(key.name, record);
    else rows.delete(key.name);
    held.size += Number(record !== undefined) - Number(before !== undefined);
    if (rows.size > 0) held.scopes.set(key.scope, rows);
    else held.scopes.delete(key.scope);
  }

  *#inEveryScope<Row extends Message>(table: MemoryTable<Row>): Generator<Row> {
    for (const scope of this.#held(table).scopes.keys()) yield* this.each(table, scope);
  }

  #rows<Row extends Message>(table: MemoryTable<Row>, scope: string): Map<string, Row> | undefined {
    return this.#tables.get(table)?.scopes.get(scope) as Map<string, Row> | undefined;
  }

  #held(table: Table): Held {
    let held = this.#tables.get(table);
    if (!held) this.#tables.set(table, (held = { scopes: new Map(), indexes: [], size: 0 }));
    return held;
  }
}
