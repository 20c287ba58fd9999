import { notFound, type ResourceTable } from "../domain/objects.js";
import type { Records } from "../domain/tables.js";
import type { Queries } from "../ledger/queries.js";
import { keyOf, type Ref } from "../model/refs.js";

export async function lookUp<T extends ResourceTable>(
  queries: Queries,
  table: T,
  ref: Ref,
): Promise<Records[T]> {
  const resource = await queries.get(table, keyOf(ref));
  if (!resource) throw notFound(table, ref);
  return resource;
}
