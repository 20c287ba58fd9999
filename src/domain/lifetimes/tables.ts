import { ExpirySchema, IdleSandboxSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { memoryTable, storedTable } from "../../ledger/table.js";
import { pathOf, present } from "../../model/refs.js";

/** Enough for the stored clock's milliseconds, so that the keys sort as the times do. */
const TIME_DIGITS = 15;

/** Under the same keys as their assignments. */
export const IDLE_SANDBOXES = memoryTable("idle_sandboxes", IdleSandboxSchema, ({ worker, sandboxId }) => ({
  scope: worker,
  name: sandboxId,
}));

/** Not in memory, since every suspended actor may have one. The earliest comes first. */
export const EXPIRIES = storedTable("expiries", ExpirySchema, ({ actor, dueMs }) => ({
  scope: String(dueMs).padStart(TIME_DIGITS, "0"),
  name: pathOf(present(actor)),
}));
