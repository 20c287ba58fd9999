import type { DeleteOptions, ResourceMetadata } from "../../gen/ateapi/common_pb.js";
import { keyOf, metadataOf, pathOf, type Ref } from "../model/refs.js";
import { Refusal } from "../model/refusal.js";
import type { Ledger } from "./ledger.js";
import type { Records } from "./tables.js";

const NOUNS = {
  atespaces: "atespace",
  templates: "template",
  workers: "worker",
  actors: "actor",
  pools: "warm pool",
} as const;

/** The tables whose records the API names and versions. */
export type ResourceTable = keyof typeof NOUNS;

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

export function notFound(table: ResourceTable, ref: Ref): Refusal {
  return new Refusal(
    "NOT_FOUND",
    `${NOUNS[table]} ${pathOf(ref)} does not exist; check the name, or create it`,
  );
}

export function find<T extends ResourceTable>(ledger: Ledger, table: T, ref: Ref): Records[T] {
  const resource = ledger.get(table, keyOf(ref));
  if (!resource) throw notFound(table, ref);
  return resource;
}

/** Stores a new resource under the name that it gives, with the server's own metadata. */
export function insert<T extends ResourceTable>(ledger: Ledger, table: T, resource: Records[T]): Records[T] {
  const ref = metadataOf(resource);
  if (ledger.get(table, keyOf(ref))) {
    throw new Refusal(
      "ALREADY_EXISTS",
      `${NOUNS[table]} ${pathOf(ref)} already exists; choose another name, or delete it first`,
    );
  }
  const stored = { ...resource, metadata: newMetadata(ledger, ref) };
  ledger.put(table, stored);
  return stored;
}

/** Stores a changed resource. However often one decision saves it, its version rises by one. */
export function save<T extends ResourceTable>(ledger: Ledger, table: T, resource: Records[T]): Records[T] {
  const metadata = metadataOf(resource);
  const version = metadata.updateTime === ledger.time ? metadata.version : metadata.version + 1n;
  const stored = { ...resource, metadata: { ...metadata, version, updateTime: ledger.time } };
  ledger.put(table, stored);
  return stored;
}

export type Guard = Pick<DeleteOptions, "uid" | "version">;

/** Finds a resource, provided that it is still the one that the caller read. Unset guards pass. */
export function findGuarded<T extends ResourceTable>(
  ledger: Ledger,
  table: T,
  ref: Ref,
  guard: Guard | undefined,
): Records[T] {
  const resource = find(ledger, table, ref);
  for (const field of ["uid", "version"] as const) {
    const current = metadataOf(resource)[field];
    if (guard?.[field] && guard[field] !== current) {
      throw new Refusal(
        "STALE_VERSION",
        `${NOUNS[table]} ${pathOf(ref)} has ${field} ${current}, not ${guard[field]}; read it again and retry`,
      );
    }
  }
  return resource;
}
