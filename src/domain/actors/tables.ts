import { ActorSchema } from "../../../gen/ateapi/actor_pb.js";
import { OperationSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { memoryTable, type RowKey, rowKey, storedTable } from "../../ledger/table.js";
import { actorKey, keyOf, type Ref } from "../../model/refs.js";
import { objectKey, objectTable } from "../objects.js";

export const ACTORS = objectTable("actor", storedTable("actors", ActorSchema, objectKey));

/** What each actor in a state in between waits for, and until when. */
export const OPERATIONS = memoryTable("operations", OperationSchema, actorKey);

/** For a command's `reads`. */
export function actorRow(ref: Ref): RowKey {
  return rowKey(ACTORS, keyOf(ref));
}
