import type { Timestamp } from "@bufbuild/protobuf/wkt";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import type { Clock } from "../../gen/berth/store/v1/store_pb.js";
import type { Key } from "../model/refs.js";
import type { Fleet } from "../scheduler/fleet.js";
import type { Demand } from "../scheduler/rules.js";
import type { Records, Table } from "./tables.js";

export interface Settings {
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
    | "worker restarted"
    | "worker deleted"
    | "worker lost"
    | "worker benched"
    | "worker unbenched"
    | "worker drifted"
    | "agent attached"
    | "agent detached"
    | "operation failed"
    | "actor created"
    | "actor updated"
    | "actor resized"
    | "actor claimed"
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

/**
 * All that a decision can see and do. Reads show the writes made so far, by this decision and by
 * earlier ones in its batch.
 */
export interface Ledger {
  /** One object for the whole decision, and a different one for the next. */
  readonly time: Timestamp;
  /** The stored clock, which deadlines run on, with the servers' leases. */
  clock: Clock;
  readonly settings: Settings;
  readonly fleet: Omit<Fleet, "get" | "set" | "census" | "roster">;
  newUid(): string;
  get<T extends Table>(table: T, key: Key): Records[T] | undefined;
  /** Says that these actors are about to be read, so that they can be fetched together, with those `ahead`. */
  needActors(keys: readonly Key[], ahead?: () => Key[]): void;
  /** Runs a decision to learn its result, and undoes all that it wrote. */
  rehearse<Result>(decision: Decision<Result>): Result;
  put<T extends Table>(table: T, record: Records[T]): void;
  remove<T extends Table>(table: T, record: Records[T]): void;
  /** The fleet's `choose`, timed and counted as a placement. */
  choose(demand: Demand, preferred?: string): Worker | undefined;
  announce(event: LedgerEvent): void;
}

/**
 * Decides one request. It does no I/O, and refuses by throwing a Refusal. Whatever it wrote before
 * throwing is undone, and it may be run again from the start.
 */
export type Decision<Result> = (ledger: Ledger) => Result;
