import type { Message } from "@bufbuild/protobuf";
import { notFound, type ObjectTable } from "../domain/objects.js";
import { Queries } from "../ledger/queries.js";
import { keyOf, type Named, type Ref } from "../model/refs.js";

export async function lookUp<Row extends Message & Named>(
  queries: Queries,
  table: ObjectTable<Row>,
  ref: Ref,
): Promise<Row> {
  const object = await queries.get(table, keyOf(ref));
  if (!object) throw notFound(table, ref);
  return object;
}
