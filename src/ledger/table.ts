import type { DescMessage, Message } from "@bufbuild/protobuf";
import type { GenMessage } from "@bufbuild/protobuf/codegenv2";
import type { Key } from "../model/refs.js";

/** A kind of record. Its rows are loaded by key when a command needs them. Records are never changed in place. */
export interface Table<Row extends Message = Message> {
  /** As the store has it, so it can never change. */
  readonly name: string;
  readonly schema: DescMessage;
  keyOf(record: Row): Key;
  readonly inMemory: boolean;
  /** Its rows may be large or hold secrets, so the change log records a deletion by the key alone. */
  readonly private?: boolean;
}

/** A table that every server holds whole, so that a command can also go through its rows. */
export interface MemoryTable<Row extends Message = Message> extends Table<Row> {
  readonly inMemory: true;
}

/** Names one row. */
export interface RowKey extends Key {
  readonly table: Table;
}

/** Something derived from a table's rows, which the engine keeps in step with them, also when it undoes a write. */
export interface Index<Value extends IndexValue = IndexValue, Settings = never> {
  readonly table: MemoryTable;
  create(settings: Settings): Value;
}

export interface IndexValue {
  /** Undefined stands for no row. */
  replace(before: Message | undefined, after: Message | undefined): void;
}

/** For a table that grows with the number of actors. */
export function storedTable<Row extends Message>(
  name: string,
  schema: GenMessage<Row>,
  keyOf: (record: Row) => Key,
): Table<Row> {
  return { name, schema, keyOf, inMemory: false };
}

export function memoryTable<Row extends Message>(
  name: string,
  schema: GenMessage<Row>,
  keyOf: (record: Row) => Key,
): MemoryTable<Row> {
  return { name, schema, keyOf, inMemory: true };
}

export function isInMemory<Row extends Message>(table: Table<Row>): table is MemoryTable<Row> {
  return table.inMemory;
}

export function rowKey(table: Table, { scope, name }: Key): RowKey {
  return { table, scope, name };
}
