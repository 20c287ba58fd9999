import { WaiterSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { type Index, memoryTable } from "../../ledger/table.js";
import { actorKey } from "../../model/refs.js";
import { WaiterIndex } from "./waiter-index.js";

export const WAITERS = memoryTable("waiters", WaiterSchema, actorKey);

export const QUEUE: Index<WaiterIndex> = { table: WAITERS, create: () => new WaiterIndex() };
