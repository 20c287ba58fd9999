import type { DescMessage, Message } from "@bufbuild/protobuf";
import type { ObjectRef, ResourceMetadata } from "../../../gen/ateapi/common_pb.js";
import type { BerthClient } from "../../client/client.js";
import { DEFAULT_ATESPACE } from "../../model/names.js";
import { pathOf, type Ref } from "../../model/refs.js";
import type { Column } from "../output/table.js";

export type Resource = Message & { metadata?: ResourceMetadata };

/** All that the verbs need to know of one kind of resource. */
export interface Kind<T extends Resource = Resource> {
  readonly name: string;
  readonly plural: string;
  /** Whether its objects live in an atespace. */
  readonly scoped: boolean;
  readonly schema: DescMessage;
  /** The JSON key of the items in its List response. */
  readonly listKey: string;
  /** Its table's columns, but for the name and the age, which every kind has. */
  readonly columns: readonly Column<T>[];
  get(client: BerthClient, ref: Ref): Promise<T>;
  /** Page by page. An empty atespace means all. */
  list(client: BerthClient, atespace: string): AsyncIterable<T[]>;
  create(client: BerthClient, object: T): Promise<T>;
  delete(client: BerthClient, ref: Ref, options: { anyState?: boolean; timeoutMs?: number }): Promise<T>;
  /** Absent on a kind whose objects do not state a class. */
  classOf?(object: T): string | undefined;
}

/** What a manifest needs of a kind. One kind, the egress policy, has no list. */
export type ManifestKind<T extends Resource = Resource> = Omit<Kind<T>, "plural" | "columns" | "list">;

/** The fields by which an object of any kind names another. */
export type Referring = Resource & Partial<Record<"actorTemplate" | "sourceTag" | "sourceActor", ObjectRef>>;

export function refOf(kind: Kind, name: string, atespace = DEFAULT_ATESPACE): Ref {
  return { atespace: kind.scoped ? atespace : "", name };
}

/** `actor a1`, or `actor team/a1` outside the command's own atespace. */
export function subjectOf(kind: ManifestKind, ref: Ref, atespace = DEFAULT_ATESPACE): string {
  return `${kind.name} ${ref.atespace === atespace ? ref.name : pathOf(ref)}`;
}

export function refsOf(kind: Kind, names: readonly string[], atespace?: string): Ref[] {
  return names.map((name) => refOf(kind, name, atespace));
}
