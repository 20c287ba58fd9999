import type { Worker } from "../../gen/ateapi/worker_pb.js";
import type { Assignment, Waiter } from "../../gen/berth/store/v1/store_pb.js";
import { Roster } from "../domain/actors/roster.js";
import { WaitingLine } from "../domain/queue/waiter-index.js";
import type { FleetTable, Records } from "../domain/tables.js";
import { FleetRecords } from "../ledger/memory.js";
import { type Candidate, candidateOf } from "../model/candidate.js";
import type { Key } from "../model/refs.js";
import { Census } from "./census.js";
import { type Demand, firstFailedRule } from "./rules.js";
import type { Policy, Tally } from "./shape.js";
import { WorkerIndex } from "./worker-index.js";

/** The records in memory, with the placement index, the census, the roster and the queue kept in step with them. */
export class Fleet extends FleetRecords {
  readonly census = new Census();
  readonly roster = new Roster(this);
  readonly line = new WaitingLine();
  readonly #index: WorkerIndex;

  constructor(policy: Policy) {
    super();
    this.#index = new WorkerIndex(policy);
  }

  override set<T extends FleetTable>(table: T, key: Key, record: Records[T] | undefined): void {
    if (table === "workers") this.#seat(key.name, record as Worker | undefined);
    if (table === "assignments")
      this.roster.replace(this.get("assignments", key), record as Assignment | undefined);
    if (table === "waiters") this.line.replace(this.get("waiters", key), record as Waiter | undefined);
    super.set(table, key, record);
  }

  /** The workers that pass a test, by name. It visits every worker. */
  select(test: (candidate: Candidate) => boolean): Candidate[] {
    return this.#index.select(test);
  }

  candidate(worker: string): Candidate | undefined {
    return this.#index.named(worker);
  }

  /** The `preferred` worker if that is eligible, and otherwise the policy's choice. */
  choose(demand: Demand, preferred?: string): Worker | undefined {
    const candidate = preferred === undefined ? undefined : this.candidate(preferred);
    if (candidate && firstFailedRule(candidate, demand) === undefined) return candidate.worker;
    return this.#index.choose(demand);
  }

  tally(demand: Demand): Tally {
    return this.#index.tally(demand);
  }

  #seat(name: string, worker: Worker | undefined): void {
    const candidate = worker && candidateOf(worker);
    const before = this.#index.set(name, candidate);
    if (candidate) this.census.count(candidate, 1);
    if (before) this.census.count(before, -1);
  }
}
