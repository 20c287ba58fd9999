import type { Worker } from "../../gen/ateapi/worker_pb.js";
import { type Candidate, candidateOf } from "../model/candidate.js";
import { metadataOf } from "../model/refs.js";
import { Census } from "./census.js";
import type { Demand } from "./demand.js";
import { firstFailure, type PlacementSettings, type Rule, RULES } from "./rules.js";
import type { Tally } from "./shape.js";
import { WorkerIndex } from "./worker-index.js";

/** The workers as the scheduler sees them. It is told of every change of one. */
export class Fleet {
  readonly census = new Census();
  readonly settings: PlacementSettings;
  readonly #index: WorkerIndex;

  constructor(settings: PlacementSettings) {
    this.settings = settings;
    this.#index = new WorkerIndex(settings);
  }

  replace(before: Worker | undefined, after: Worker | undefined): void {
    const worker = after ?? before;
    if (!worker) return;
    const candidate = after && candidateOf(after, this.settings.requireAgents);
    const replaced = this.#index.set(metadataOf(worker).name, candidate);
    if (candidate) this.census.count(candidate, 1);
    if (replaced) this.census.count(replaced, -1);
  }

  /** The workers that pass a test, by name. It visits every worker. */
  select(test: (candidate: Candidate) => boolean): Candidate[] {
    return this.#index.select(test);
  }

  candidate(worker: string): Candidate | undefined {
    return this.#index.named(worker);
  }

  /** Undefined if the worker may take the actor. */
  failedRule(candidate: Candidate, demand: Demand): Rule | undefined {
    return RULES[firstFailure(candidate, demand, this.settings)];
  }

  /** The `preferred` worker if that is eligible, and otherwise the one that the placement policy prefers. */
  choose(demand: Demand, preferred?: string): Worker | undefined {
    const candidate = preferred === undefined ? undefined : this.candidate(preferred);
    return candidate && !this.failedRule(candidate, demand) ? candidate.worker : this.#index.choose(demand);
  }

  /** As `choose`, among a few workers. */
  chooseAmong(candidates: readonly Candidate[], demand: Demand): Worker | undefined {
    return this.#index.best(candidates, demand);
  }

  tally(demand: Demand): Tally {
    return this.#index.tally(demand);
  }
}
