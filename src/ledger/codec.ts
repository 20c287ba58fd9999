import { fromBinary, type Message } from "@bufbuild/protobuf";
import { CommitSchema, type Row as StoredChange } from "../../gen/berth/store/v1/store_pb.js";
import type { Key } from "../model/refs.js";
import type { LogEntry } from "../store/driver.js";
import { encode } from "./encode.js";
import type { Table } from "./table.js";

/** A record as it stands after a change or, if the change deleted it, as it stood last. */
export interface Change<Row extends Message = Message> {
  readonly table: Table<Row>;
  readonly key: Key;
  readonly record: Row;
  readonly deleted: boolean;
  /** What the command found there. Only a change made by this replica, to a table in memory, has it. */
  readonly before?: Row;
}

/** The changes of one commit. The last has `revision`, and each earlier one a revision less. */
export interface Commit {
  readonly revision: number;
  readonly changes: readonly Change[];
  /** About the size of the changes when encoded. */
  readonly bytes: number;
}

export function isChangeOf<Row extends Message>(table: Table<Row>, change: Change): change is Change<Row> {
  return change.table === table;
}

export function decodeRecord<Row extends Message>(table: Table<Row>, body: Uint8Array): Row {
  return fromBinary(table.schema, body) as Row;
}

export function encodeChange({ table, key, record, deleted }: Change): StoredChange {
  const body = deleted && table.private ? new Uint8Array() : encode(table.schema, record);
  return {
    $typeName: "berth.store.v1.Row",
    table: table.name,
    scope: key.scope,
    name: key.name,
    body,
    deleted,
  };
}

export function encodeCommit(revision: number, changes: StoredChange[]): LogEntry {
  return { revision, body: encode(CommitSchema, { $typeName: "berth.store.v1.Commit", changes }) };
}

export function decodeCommit(tables: readonly Table[], { revision, body }: LogEntry): Commit {
  const changes = fromBinary(CommitSchema, body).changes.map((row): Change => {
    const table = tables.find(({ name }) => name === row.table);
    if (!table)
      throw new Error(`the change log names the table ${row.table}, which this Berth does not know`);
    return {
      table,
      key: { scope: row.scope, name: row.name },
      record: decodeRecord(table, row.body),
      deleted: row.deleted,
    };
  });
  return { revision, changes, bytes: body.length };
}

/** One string for a row's place, for use in maps. No table, scope or name holds a space. */
export function rowId(table: string, { scope, name }: Key): string {
  return `${table} ${scope} ${name}`;
}
