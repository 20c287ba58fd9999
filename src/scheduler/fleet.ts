import type { Worker } from "../../gen/ateapi/worker_pb.js";
import type { FleetTable, Key, Records } from "../domain/tables.js";
import { type Candidate, candidateOf } from "./candidate.js";
import { Census } from "./census.js";
import { type Demand, firstFailedRule } from "./eligibility.js";
import { FleetRecords } from "./fleet-records.js";
import type { Policy, Tally } from "./shape.js";
import { WaitingLine } from "./waiting-line.js";
import { WorkerIndex } from "./worker-index.js";

/** The records in memory, with the placement index and the census kept in step with them. */
export class Fleet extends FleetRecords {
  readonly census = new Census();
  readonly line = new WaitingLine();
  readonly #index: WorkerIndex;

  constructor(policy: Policy) {
    super();
    this.#index = new WorkerIndex(policy);
  }

  override set<T extends FleetTable>(table: T, key: Key, record: Records[T] | undefined): void {
    const waited = table === "waiters" ? this.get("waiters", key) : undefined;
    if (waited) this.line.remove(waited);
    super.set(table, key, record);
    const waiter = table === "waiters" ? this.get("waiters", key) : undefined;
    if (waiter) this.line.add(waiter);
    if (table !== "workers") return;
    const worker = this.get("workers", key);
    const candidate = worker && candidateOf(worker);
    const before = this.#index.set(key.name, candidate);
    if (candidate) this.census.count(candidate, 1);
    if (before) this.census.count(before, -1);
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
}
