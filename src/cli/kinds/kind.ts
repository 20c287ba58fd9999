import type { DescMessage, Message } from "@bufbuild/protobuf";
import type { ResourceMetadata } from "../../../gen/ateapi/common_pb.js";
import type { BerthClient } from "../../client/client.js";
import { ATESPACE_DEFAULT } from "../flags.js";
import type { Column } from "../output/table.js";

export type Resource = Message & { metadata?: ResourceMetadata };

export interface Ref {
  readonly atespace: string;
  readonly name: string;
}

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

export function refTo(kind: Kind, name: string, atespace = ATESPACE_DEFAULT): Ref {
  return { atespace: kind.scoped ? atespace : "", name };
}

export function refsTo(kind: Kind, names: readonly string[], atespace?: string): Ref[] {
  return names.map((name) => refTo(kind, name, atespace));
}
