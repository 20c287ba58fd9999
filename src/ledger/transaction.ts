import { randomUUID } from "node:crypto";
import type { Timestamp } from "@bufbuild/protobuf/wkt";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import type { Clock } from "../../gen/berth/store/v1/store_pb.js";
import type { Decision, Ledger, LedgerEvent, Settings } from "../domain/ledger.js";
import { type Records, type Table, TABLES } from "../domain/tables.js";
import type { Key } from "../model/refs.js";
import type { Fleet } from "../scheduler/fleet.js";
import type { Demand } from "../scheduler/rules.js";
import { type Change, rowId } from "./codec.js";
import type { Workspace } from "./workspace.js";

/** One use of the scheduler. */
export interface Placement {
  readonly sandboxClass: string;
  readonly found: boolean;
  readonly seconds: number;
}

/** One run of one decision: the ledger that it sees, and the record of what it did. */
export class Transaction implements Ledger {
  readonly time: Timestamp = now();
  readonly fleet: Fleet;
  readonly settings: Settings;
  clock: Clock;
  /** The last change to each row. */
  readonly changes = new Map<string, Change>();
  readonly events: LedgerEvent[] = [];
  readonly placements: Placement[] = [];
  readonly #workspace: Workspace;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
    this.fleet = workspace.fleet;
    this.settings = workspace.settings;
    this.clock = workspace.clock;
  }

  newUid(): string {
    return randomUUID();
  }

  get<T extends Table>(table: T, key: Key): Records[T] | undefined {
    return this.#workspace.get(table, key);
  }

  needActors(keys: readonly Key[], ahead?: () => Key[]): void {
    this.#workspace.need(keys, ahead);
  }

  rehearse<Result>(decision: Decision<Result>): Result {
    const { mark } = this.#workspace;
    try {
      return decision(new Transaction(this.#workspace));
    } finally {
      this.#workspace.undo(mark);
    }
  }

  put<T extends Table>(table: T, record: Records[T]): void {
    this.#change(table, record, false);
  }

  remove<T extends Table>(table: T, record: Records[T]): void {
    this.#change(table, record, true);
  }

  choose(demand: Demand, preferred?: string): Worker | undefined {
    const start = performance.now();
    const worker = this.fleet.choose(demand, preferred);
    const seconds = (performance.now() - start) / 1000;
    this.placements.push({ sandboxClass: demand.sandboxClass, found: worker !== undefined, seconds });
    return worker;
  }

  announce(event: LedgerEvent): void {
    this.events.push(event);
  }

  #change<T extends Table>(table: T, record: Records[T], deleted: boolean): void {
    const key = TABLES[table].keyOf(record);
    this.#workspace.write(table, key, deleted ? undefined : record);
    const change: Change<T> = { table, key, record, deleted };
    this.changes.set(rowId(table, key), change as Change);
  }
}

/** A literal, since the library's own constructor is slow for something made once for each decision. */
function now(): Timestamp {
  const ms = Date.now();
  return {
    $typeName: "google.protobuf.Timestamp",
    seconds: BigInt(Math.floor(ms / 1000)),
    nanos: (ms % 1000) * 1_000_000,
  };
}
