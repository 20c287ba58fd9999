import type { DescMessage, Message } from "@bufbuild/protobuf";
import type { ResourceMetadata } from "../../../gen/ateapi/common_pb.js";
import type { BerthClient } from "../../client/client.js";
import { DEFAULT_ATESPACE } from "../../model/names.js";
import type { Ref } from "../../model/refs.js";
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

export function refOf(kind: Kind, name: string, atespace = DEFAULT_ATESPACE): Ref {
  return { atespace: kind.scoped ? atespace : "", name };
}

export function refsOf(kind: Kind, names: readonly string[], atespace?: string): Ref[] {
  return names.map((name) => refOf(kind, name, atespace));
}
