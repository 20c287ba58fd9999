import type { Actor } from "../../gen/ateapi/actor_pb.js";
import type * as engine from "../ledger/command.js";
import type { RowKey } from "../ledger/table.js";
import type { Demand } from "../scheduler/demand.js";
import type { PlacementSettings } from "../scheduler/rules.js";

export interface Settings extends PlacementSettings {
  /** Whether atespaces take turns in the queue, and a resume may take the place of a warm pool's member. */
  readonly fairShare: boolean;
  /** How long an agent may be away before its worker's actors crash. */
  readonly workerGraceMs: number;
  /** How long an agent has to start or to save an actor, not counting its wake-up probe. */
  readonly operationTimeoutMs: number;
}

/** Something that happened, for logs and metrics. It is published only if its commit succeeds. */
export interface LedgerEvent {
  readonly kind:
    | "worker created"
    | "worker registered"
    | "worker updated"
    | "worker retired"
    | "worker restarted"
    | "worker deleted"
    | "worker lost"
    | "worker benched"
    | "worker unbenched"
    | "worker drifted"
    | "worker low on disk"
    | "agent attached"
    | "agent detached"
    | "operation failed"
    | "actor created"
    | "actor updated"
    | "actor resized"
    | "actor claimed"
    | "actor checkpointed"
    | "checkpoint failed"
    | "actor forked"
    | "actor idle"
    | "actor expired"
    | "actor paused"
    | "actor resumed"
    | "actor suspended"
    | "actor reverted"
    | "actor crashed"
    | "actor salvaged"
    | "salvage failed"
    | "actor recovered"
    | "state lost"
    | "actor deleted";
  readonly sandboxClass: string | undefined;
  readonly worker?: string;
  readonly actor?: string;
  readonly detail?: string;
}

/** One use of the scheduler. */
export interface Placement {
  readonly sandboxClass: string;
  readonly found: boolean;
  /** Whom no worker was found for. */
  readonly refused?: { readonly actor: Actor; readonly demand: Demand };
  readonly seconds: number;
}

/** The engine's types, as Berth's rules use them. */
export interface Berth {
  readonly settings: Settings;
  readonly event: LedgerEvent;
  readonly measurement: Placement;
}

export type Ledger = engine.Ledger<Berth>;
export type Command<Result = void> = engine.Command<Berth, Result>;

export function command<Result>(
  name: string,
  reads: readonly RowKey[],
  decide: (ledger: Ledger) => Result,
): Command<Result> {
  return { name, reads, decide };
}
