import type { Message } from "@bufbuild/protobuf";
import type { DeleteOptions, ResourceMetadata } from "../../gen/ateapi/common_pb.js";
import type { Table } from "../ledger/table.js";
import { type Key, keyOf, metadataOf, type Named, pathOf, type Ref } from "../model/refs.js";
import { Refusal } from "../model/refusal.js";
import type { Ledger } from "./ledger.js";

// Finding, creating and changing the objects that the API names and versions.

type ApiObject = Message & Named;

export interface ObjectTable<Row extends ApiObject = ApiObject> extends Table<Row> {
  /** What a refusal calls one of them. */
  readonly noun: string;
}

export function objectTable<T extends Table>(noun: string, table: T): T & { readonly noun: string } {
  return { ...table, noun };
}

export function objectKey(object: Named): Key {
  return keyOf(metadataOf(object));
}

export function newMetadata(ledger: Ledger, { atespace, name }: Ref): ResourceMetadata {
  return {
    $typeName: "ateapi.ResourceMetadata",
    atespace,
    name,
    uid: ledger.newUid(),
    version: 1n,
    createTime: ledger.time,
    updateTime: ledger.time,
  };
}

export function notFound(table: ObjectTable, ref: Ref): Refusal {
  return new Refusal(
    "NOT_FOUND",
    `${table.noun} ${pathOf(ref)} does not exist; check the name, or create it`,
  );
}

export function find<Row extends ApiObject>(ledger: Ledger, table: ObjectTable<Row>, ref: Ref): Row {
  const object = ledger.get(table, keyOf(ref));
  if (!object) throw notFound(table, ref);
  return object;
}

export function requireFreeName(ledger: Ledger, table: ObjectTable, ref: Ref): void {
  if (ledger.get(table, keyOf(ref)))
    throw new Refusal(
      "ALREADY_EXISTS",
      `${table.noun} ${pathOf(ref)} already exists; choose another name, or delete it first`,
    );
}

/** Stores a new object under the name that it gives, with the server's own metadata. */
export function insert<Row extends ApiObject>(ledger: Ledger, table: ObjectTable<Row>, object: Row): Row {
  const ref = metadataOf(object);
  requireFreeName(ledger, table, ref);
  const stored = { ...object, metadata: newMetadata(ledger, ref) };
  ledger.put(table, stored);
  return stored;
}

/** Stores a changed object. However often one command saves it, its version rises by one. */
export function save<Row extends ApiObject>(ledger: Ledger, table: ObjectTable<Row>, object: Row): Row {
  const metadata = metadataOf(object);
  const version = metadata.updateTime === ledger.time ? metadata.version : metadata.version + 1n;
  const stored = { ...object, metadata: { ...metadata, version, updateTime: ledger.time } };
  ledger.put(table, stored);
  return stored;
}

export type Guard = Pick<DeleteOptions, "uid" | "version">;

/** Finds an object, provided that it is still the one that the caller read. Unset guards pass. */
export function findGuarded<Row extends ApiObject>(
  ledger: Ledger,
  table: ObjectTable<Row>,
  ref: Ref,
  guard: Guard | undefined,
): Row {
  const object = find(ledger, table, ref);
  checkGuard(object, guard, `${table.noun} ${pathOf(ref)}`);
  return object;
}

export function checkGuard(object: Named, guard: Guard | undefined, subject: string): void {
  for (const field of ["uid", "version"] as const) {
    const current = metadataOf(object)[field];
    if (guard?.[field] && guard[field] !== current)
      throw new Refusal(
        "STALE_VERSION",
        `${subject} has ${field} ${current}, not ${guard[field]}; read it again and retry`,
      );
  }
}

export function removeIfThere(ledger: Ledger, table: Table, key: Key): void {
  const row = ledger.get(table, key);
  if (row) ledger.remove(table, row);
}
