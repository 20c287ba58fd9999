import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { CommitSchema, type Row } from "../../gen/berth/store/v1/store_pb.js";
import { type Records, type Table, TABLES } from "../domain/tables.js";
import type { Key } from "../model/refs.js";
import type { LogEntry } from "../store/driver.js";

/** A record as it stands after a change or, if the change deleted it, as it stood last. */
export type Change<T extends Table = Table> = {
  [Each in T]: {
    readonly table: Each;
    readonly key: Key;
    readonly record: Records[Each];
    readonly deleted: boolean;
  };
}[T];

/** The changes of one commit. The last has `revision`, and each earlier one a revision less. */
export interface Commit {
  readonly revision: number;
  readonly changes: readonly Change[];
}

export function decodeRecord<T extends Table>(table: T, body: Uint8Array): Records[T] {
  return fromBinary(TABLES[table].schema, body);
}

export function encodeChange<T extends Table>({ table, key, record, deleted }: Change<T>): Row {
  // Nothing follows a template's deletion but by its key, and its body may be large and hold secrets.
  const body = deleted && table === "templates" ? new Uint8Array() : toBinary(TABLES[table].schema, record);
  return { $typeName: "berth.store.v1.Row", table, scope: key.scope, name: key.name, body, deleted };
}

export function encodeCommit(revision: number, changes: Row[]): LogEntry {
  return { revision, body: toBinary(CommitSchema, { $typeName: "berth.store.v1.Commit", changes }) };
}

export function decodeCommit({ revision, body }: LogEntry): Commit {
  return {
    revision,
    changes: fromBinary(CommitSchema, body).changes.map(decodeChange),
  };
}

/** One string for a row's place, for use in maps. No table, scope or name holds a space. */
export function rowId(table: string, { scope, name }: Key): string {
  return `${table} ${scope} ${name}`;
}

function decodeChange({ table, scope, name, body, deleted }: Row): Change {
  return { table, key: { scope, name }, record: decodeRecord(table as Table, body), deleted } as Change;
}
