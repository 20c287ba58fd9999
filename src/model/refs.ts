import type { ObjectRef, ResourceMetadata } from "../../gen/ateapi/common_pb.js";
import { compareText } from "./text.js";

/** Rows are ordered by scope, then name. For the API's resources the scope is the atespace. */
export interface Key {
  readonly scope: string;
  readonly name: string;
}

export interface Ref {
  readonly atespace: string;
  readonly name: string;
}

export function keyOf(ref: Ref): Key {
  return { scope: ref.atespace, name: ref.name };
}

/** The key of a worker or an atespace, which belong to no atespace. */
export function unscoped(name: string): Key {
  return { scope: "", name };
}

/** `default/a1`, or just the name where there is no atespace. */
export function pathOf(ref: Ref): string {
  return ref.atespace ? `${ref.atespace}/${ref.name}` : ref.name;
}

/** Protobuf makes every message field optional. This is for those that a stored record always has. */
export function present<T>(field: T | undefined): T {
  if (field === undefined) throw new Error("a stored record lacks a field that every such record has");
  return field;
}

/** One of the API's objects. */
export interface Named {
  readonly metadata?: ResourceMetadata;
}

export function metadataOf(resource: Named): ResourceMetadata {
  return present(resource.metadata);
}

export function refTo(resource: Named): ObjectRef {
  const { atespace, name } = metadataOf(resource);
  return { $typeName: "ateapi.ObjectRef", atespace, name };
}

/** The key of the actor that a record is about. */
export function actorKey({ actor }: { readonly actor?: Ref }): Key {
  return keyOf(present(actor));
}

export function compareRefs(a: Ref, b: Ref): number {
  return compareText(a.atespace, b.atespace) || compareText(a.name, b.name);
}
