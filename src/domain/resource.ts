import type { Change } from "../ledger/codec.js";
import type { View } from "../ledger/memory.js";
import type { Index, IndexValue, Table } from "../ledger/table.js";
import type { Auditor } from "./audit.js";
import type { Command, Settings } from "./ledger.js";

/** A step that keeps something tended. Of several with one subject, only the last is run. */
export interface Step extends Command {
  readonly subject: string;
}

/** The stored clock's time, at a tick. */
interface Now {
  readonly nowMs: number;
  /** How much longer than they were set grace periods count, because many agents are coming back. */
  readonly reprieveMs: number;
  /** The replicas whose leases have run out, and when each was last renewed. */
  readonly expiredLeases: readonly (readonly [replica: string, renewedMs: number])[];
}

/**
 * What one folder of the domain owns. There is no leader, so every server runs every command that these return,
 * and the second to run one must find nothing to do.
 */
export interface Resource {
  readonly tables?: readonly Table[];
  readonly indexes?: readonly Index<IndexValue, Settings>[];
  /** What must run straight after a command that made these changes, in the same commit. */
  readonly followUp?: (changes: readonly Change[], view: View) => Command | undefined;
  /** What should run soon after a change has been committed. */
  readonly stepAfter?: (change: Change) => Step | undefined;
  /** What should run at each tick, which `tick` counts. */
  readonly steps?: (view: View, tick: number) => Step[];
  /** A command for each deadline that has passed. */
  readonly due?: (view: View, now: Now) => Command[];
  readonly audit?: Auditor;
}
