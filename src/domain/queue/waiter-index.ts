import type { Waiter } from "../../../gen/berth/store/v1/store_pb.js";
import { present } from "../../model/refs.js";
import { compareText } from "../../model/text.js";
import { type Demand, fromStored, shapeKey } from "../../scheduler/demand.js";

/** Taken off an evacuee's place. It is more than there will ever be waiters, so evacuees come first, in their own order. */
const HEAD_START = 2 ** 50;

/** The waiters of one shape, first come first. */
export interface ShapeQueue {
  readonly demand: Demand;
  readonly waiters: Waiter[];
}

/** The actors that wait for room, by shape, so that only the first of each shape need ever be tried. */
export class WaiterIndex {
  readonly #queues = new Map<string, ShapeQueue>();
  /** The last place given, not counting a head start. */
  #lastPlace = 0;

  get shapes(): number {
    return this.#queues.size;
  }

  queues(): ShapeQueue[] {
    return [...this.#queues.values()];
  }

  nextPlace(atHead: boolean): number {
    return this.#lastPlace + 1 - (atHead ? HEAD_START : 0);
  }

  has(demand: Demand): boolean {
    return this.#queues.has(shapeKey(demand));
  }

  replace(before: Waiter | undefined, after: Waiter | undefined): void {
    if (before) this.#remove(before);
    if (after) this.#add(after);
  }

  /** How many wait in each class, by reason. */
  counts(): { sandboxClass: string; reason: string; actors: number }[] {
    const counts = new Map<string, { sandboxClass: string; reason: string; actors: number }>();
    for (const { demand, waiters } of this.#queues.values()) {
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
    const queue = this.#queues.get(key) ?? { demand, waiters: [] };
    queue.waiters.splice(positionFor(queue.waiters, waiter), 0, waiter);
    this.#queues.set(key, queue);
    this.#lastPlace = Math.max(this.#lastPlace, waiter.place + (waiter.place < 0 ? HEAD_START : 0));
  }

  #remove(waiter: Waiter): void {
    const key = shapeKey(fromStored(present(waiter.demand)));
    const { waiters } = present(this.#queues.get(key));
    waiters.splice(waiters.indexOf(waiter, positionFor(waiters, waiter)), 1);
    if (waiters.length === 0) this.#queues.delete(key);
  }

  /** Of the queues whose demand fits, the one whose first waiter came first. */
  firstFitting(fits: (demand: Demand) => boolean): ShapeQueue | undefined {
    let best: ShapeQueue | undefined;
    for (const queue of this.#queues.values()) {
      if ((!best || placeOf(queue) <= placeOf(best)) && fits(queue.demand)) best = queue;
    }
    return best;
  }

  /** The earliest waiters whose demands fit, up to `most`. */
  earliestFitting(fits: (demand: Demand) => boolean, most: number): Waiter[] {
    return this.queues()
      .filter(({ demand }) => fits(demand))
      .flatMap(({ waiters }) => waiters.slice(0, most))
      .sort((a, b) => a.place - b.place)
      .slice(0, most);
  }
}

function placeOf({ waiters: [first] }: ShapeQueue): number {
  return first?.place ?? Infinity;
}

/** How many of the waiters, which are in order, come before this one. */
function positionFor(waiters: readonly Waiter[], { place }: Waiter): number {
  let [low, high] = [0, waiters.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (present(waiters[middle]).place < place) low = middle + 1;
    else high = middle;
  }
  return low;
}
