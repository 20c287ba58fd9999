import { create } from "@bufbuild/protobuf";
import { type StoredDemand, StoredDemandSchema, type Waiter } from "../../../gen/berth/store/v1/store_pb.js";
import type { Candidate } from "../../model/candidate.js";
import { present } from "../../model/refs.js";
import { actorSize, toResources } from "../../model/size.js";
import { compareText } from "../../model/text.js";
import { type Demand, firstFailedRule, shapeKey } from "../../scheduler/rules.js";

/** More than there will ever be waiters, so those who get it come before all others, and in their own order. */
const HEAD_START = 2 ** 50;

/** The waiters of one shape, first come first. */
export interface Lane {
  readonly demand: Demand;
  readonly waiters: Waiter[];
}

/** The queue for room, in lanes, so that only one waiter of each shape need ever be tried. */
export class WaitingLine {
  readonly #lanes = new Map<string, Lane>();
  /** The last place given, not counting a head start. */
  #lastPlace = 0;

  get shapes(): number {
    return this.#lanes.size;
  }

  lanes(): Lane[] {
    return [...this.#lanes.values()];
  }

  nextPlace(atHead: boolean): number {
    return this.#lastPlace + 1 - (atHead ? HEAD_START : 0);
  }

  has(demand: Demand): boolean {
    return this.#lanes.has(shapeKey(demand));
  }

  replace(before: Waiter | undefined, after: Waiter | undefined): void {
    if (before) this.#remove(before);
    if (after) this.#add(after);
  }

  /** How many wait in each class, by reason. */
  counts(): { sandboxClass: string; reason: string; actors: number }[] {
    const counts = new Map<string, { sandboxClass: string; reason: string; actors: number }>();
    for (const { demand, waiters } of this.#lanes.values()) {
      for (const { reason } of waiters) {
        const key = `${demand.sandboxClass} ${reason}`;
        const count = counts.get(key) ?? { sandboxClass: demand.sandboxClass, reason, actors: 0 };
        if (count.actors++ === 0) counts.set(key, count);
      }
    }
    return [...counts].sort(([a], [b]) => compareText(a, b)).map(([, count]) => count);
  }

  #add(waiter: Waiter): void {
    const demand = fromStored(present(waiter.demand));
    const key = shapeKey(demand);
    const lane = this.#lanes.get(key) ?? { demand, waiters: [] };
    lane.waiters.splice(lane.waiters.findLastIndex(({ place }) => place <= waiter.place) + 1, 0, waiter);
    this.#lanes.set(key, lane);
    this.#lastPlace = Math.max(this.#lastPlace, waiter.place + (waiter.place < 0 ? HEAD_START : 0));
  }

  #remove(waiter: Waiter): void {
    const key = shapeKey(fromStored(present(waiter.demand)));
    const { waiters } = present(this.#lanes.get(key));
    waiters.splice(waiters.indexOf(waiter), 1);
    if (waiters.length === 0) this.#lanes.delete(key);
  }

  /** Of the lanes that one of these workers could serve, the one whose first waiter came first. */
  firstFitting(candidates: readonly Candidate[]): Lane | undefined {
    let best: Lane | undefined;
    for (const lane of this.#lanes.values()) {
      if (best && placeOf(best) < placeOf(lane)) continue;
      for (const candidate of candidates)
        if (firstFailedRule(candidate, lane.demand) === undefined) best = lane;
    }
    return best;
  }
}

export function toStored({ labels, size, tolerations, features = [], ...rest }: Demand): StoredDemand {
  const pairs = labels.map(([key, value]) => ({ key, value }));
  return create(StoredDemandSchema, {
    ...rest,
    labels: pairs,
    tolerations: [...tolerations],
    features: [...features],
    resources: toResources(size),
  });
}

function fromStored(stored: StoredDemand): Demand {
  return {
    sandboxClass: stored.sandboxClass,
    labels: stored.labels.map(({ key, value }) => [key, value]),
    tolerations: stored.tolerations,
    size: actorSize(stored.resources),
    holder: stored.holder || undefined,
    store: stored.store || undefined,
    memoryOf: stored.memoryOf,
    features: stored.features,
    placementOnly: stored.placementOnly || undefined,
  };
}

function placeOf({ waiters: [first] }: Lane): number {
  return first?.place ?? Infinity;
}
