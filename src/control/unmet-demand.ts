import { create } from "@bufbuild/protobuf";
import { type Clock, type RefusedDemand, RefusedDemandSchema } from "../../gen/berth/store/v1/store_pb.js";
import { PLACED_ACTORS } from "../domain/actors/roster.js";
import type { Placement } from "../domain/ledger.js";
import { WAITERS } from "../domain/queue/tables.js";
import {
  type ClassDemand,
  queuedShortages,
  type Shortage,
  sumByClass,
  warmPoolShortages,
} from "../domain/queue/unmet-demand.js";
import type { View } from "../ledger/memory.js";
import { metadataOf, pathOf, present } from "../model/refs.js";

/** Each tick visits them all. Past this the oldest are forgotten, and the demand is large enough as it is. */
const ACTORS_REMEMBERED_MAX = 4096;
/** Every commit writes the stored clock, so it must stay small. */
const CLASSES_STORED_MAX = 32;

export const DEMAND_SOURCES = ["queued", "refused", "warm_pool"] as const;

export interface SourcedDemand extends Readonly<ClassDemand> {
  readonly source: (typeof DEMAND_SOURCES)[number];
}

interface Refused extends Shortage {
  readonly name: string;
  readonly atMs: number;
}

/**
 * The whole fleet's unmet demand. The ledger has the queue and the warm pools, but a refusal writes nothing. So each
 * replica remembers the actors that it has refused, and puts their sums on the stored clock for the others to read.
 */
export class UnmetDemand {
  /** The one that was refused longest ago comes first. */
  readonly #refused = new Map<string, Refused>();
  readonly #rememberMs: number;
  #own: readonly ClassDemand[] = [];
  #ofAllReplicas: readonly RefusedDemand[] = [];

  constructor(rememberMs: number) {
    this.#rememberMs = rememberMs;
  }

  count({ refused }: Placement): void {
    if (!refused) return;
    const { actor, demand } = refused;
    const { atespace, name } = metadataOf(actor);
    // Every claim that is refused was to make an actor of the same name.
    const key = `${pathOf({ atespace, name })} ${actor.status?.claimId ?? ""}`;
    this.#refused.delete(key);
    this.#refused.set(key, { atespace, name, demand, actors: 1, atMs: performance.now() });
    if (this.#refused.size > ACTORS_REMEMBERED_MAX)
      this.#refused.delete(present(this.#refused.keys().next().value));
  }

  /** Forgets the actors that have since been placed or queued, or have not asked again. */
  tick(view: View): void {
    const oldestMs = performance.now() - this.#rememberMs;
    for (const [key, { atespace, name, atMs }] of this.#refused) {
      if (
        atMs < oldestMs ||
        view.index(PLACED_ACTORS).in(atespace).has(name) ||
        view.get(WAITERS, { scope: atespace, name })
      )
        this.#refused.delete(key);
    }
    this.#own = sumByClass(view, this.#refused.values())
      .sort((a, b) => b.slots - a.slots)
      .slice(0, CLASSES_STORED_MAX);
  }

  /** Replaces this replica's sums, and drops those of replicas whose leases have ended. */
  addedTo(clock: Clock, replica: string): Clock {
    const others = clock.refusedDemand.filter(
      (each) => each.replica !== replica && each.replica in clock.renewedMs,
    );
    const own = this.#own.map((sums) => create(RefusedDemandSchema, { ...sums, replica }));
    return { ...clock, refusedDemand: [...others, ...own] };
  }

  /** Given the clock that `addedTo` made, once that is committed. */
  record({ refusedDemand }: Clock): void {
    this.#ofAllReplicas = refusedDemand;
  }

  /** A class may have several entries of one source, which add up. */
  read(view: View): SourcedDemand[] {
    const bySource = {
      queued: sumByClass(view, queuedShortages(view)),
      refused: this.#ofAllReplicas,
      warm_pool: sumByClass(view, warmPoolShortages(view)),
    };
    return DEMAND_SOURCES.flatMap((source) => bySource[source].map((sums) => ({ ...sums, source })));
  }
}
