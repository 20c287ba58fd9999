import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { TimerKind, TurnSchema, WaiterSchema } from "../../../gen/berth/store/v1/store_pb.js";
import type { View } from "../../ledger/memory.js";
import { type Index, memoryTable } from "../../ledger/table.js";
import { actorKey, unscoped } from "../../model/refs.js";
import { objectKey } from "../objects.js";
import { TIMERS, timerKey } from "../workers/tables.js";
import { WaiterIndex } from "./waiter-index.js";

export const WAITERS = memoryTable("waiters", WaiterSchema, actorKey);

export const TURNS = memoryTable("turns", TurnSchema, ({ atespace }) => unscoped(atespace));

export const QUEUE: Index<WaiterIndex> = { table: WAITERS, create: () => new WaiterIndex() };

/** Whether waiters fit on a worker, and are being placed there a slice at a time. */
export function isOwedToQueue(view: View, worker: string): boolean {
  return view.get(TIMERS, timerKey(worker, TimerKind.SERVE_QUEUE)) !== undefined;
}

export function isEvacuee(view: View, actor: Actor): boolean {
  return view.get(WAITERS, objectKey(actor))?.evacuee ?? false;
}
