import { WAITERS } from "../../src/domain/queue/tables.js";
import { QUOTAS } from "../../src/domain/quotas/tables.js";
import { ASSIGNMENTS } from "../../src/domain/workers/tables.js";
import type { View } from "../../src/ledger/memory.js";
import { cpusOf } from "./fit.js";
import type { Journal } from "./journal.js";
import { ATESPACE } from "./settings.js";

/** The part of the history that judges the quota, with sums of its own. */
export class QuotaRules {
  /** The most that the next commit may leave in use: what was in use before it, or any limit that stood during it. */
  #most = { running: Infinity, cpus: Infinity };

  constructor(
    private readonly fleet: View,
    private readonly journal: Journal,
  ) {}

  /** Whether one more actor of this size would pass a limit. */
  holdsBack(cpus: number) {
    const [used, limit] = [this.#used(), this.#limit()];
    return used.running + 1 > limit.running || used.cpus + cpus > limit.cpus;
  }

  changed() {
    this.#allow(this.#limit());
  }

  committed() {
    const used = this.#used();
    for (const name of ["running", "cpus"] as const)
      this.journal.require(
        used[name] <= this.#most[name],
        `a commit took ${name} to ${used[name]}, past the quota`,
      );
    this.#most = used;
    this.changed();
  }

  #allow({ running, cpus }: { running: number; cpus: number }) {
    this.#most = { running: Math.max(this.#most.running, running), cpus: Math.max(this.#most.cpus, cpus) };
  }

  #limit() {
    const { running = Infinity, resources } = this.fleet.get(QUOTAS, { scope: "", name: ATESPACE }) ?? {};
    return { running, cpus: resources ? cpusOf(resources) : Infinity };
  }

  #used() {
    const sizes = [
      ...this.fleet
        .all(ASSIGNMENTS)
        .flatMap(({ booking }) => (booking!.releasing ? [] : cpusOf(booking!.resources))),
      ...this.fleet.all(WAITERS).flatMap(({ evacuee, demand }) => (evacuee ? cpusOf(demand!.resources) : [])),
    ];
    return { running: sizes.length, cpus: sizes.reduce((sum, each) => sum + each, 0) };
  }
}
