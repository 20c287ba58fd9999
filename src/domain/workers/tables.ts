import { WorkerSchema } from "../../../gen/ateapi/worker_pb.js";
import { AssignmentSchema, TimerKind, TimerSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { type Index, memoryTable } from "../../ledger/table.js";
import { type Key, present } from "../../model/refs.js";
import { Fleet } from "../../scheduler/fleet.js";
import type { PlacementSettings } from "../../scheduler/rules.js";
import { objectKey, objectTable } from "../objects.js";

export const WORKERS = objectTable("worker", memoryTable("workers", WorkerSchema, objectKey));

export const ASSIGNMENTS = {
  ...memoryTable("assignments", AssignmentSchema, ({ worker, booking }) => ({
    scope: worker,
    name: present(booking).sandboxId,
  })),
  private: true,
};

export const TIMERS = memoryTable("timers", TimerSchema, ({ worker, kind }) => timerKey(worker, kind));

export const FLEET: Index<Fleet, PlacementSettings> = {
  table: WORKERS,
  create: (settings) => new Fleet(settings),
};

export function timerKey(worker: string, kind: TimerKind): Key {
  return { scope: String(kind), name: worker };
}
