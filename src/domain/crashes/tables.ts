import { CrashOutputSchema, CrashSchema, EndedRunSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { memoryTable, storedTable } from "../../ledger/table.js";
import { actorKey } from "../../model/refs.js";

/** Names the CRASHED actors, so that they are counted and found without reading the others. */
export const CRASHES = memoryTable("crashes", CrashSchema, actorKey);

export const CRASH_OUTPUTS = storedTable("crash_outputs", CrashOutputSchema, actorKey);

/** Runs whose files a worker's agent has yet to save or remove. */
export const ENDED_RUNS = memoryTable("ended_runs", EndedRunSchema, ({ worker, sandboxId }) => ({
  scope: worker,
  name: sandboxId,
}));
