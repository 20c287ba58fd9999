import type { Waiter } from "../../../gen/berth/store/v1/store_pb.js";
import { present } from "../../model/refs.js";
import { NOTHING, type Size, smaller } from "../../model/size.js";
import { compareText } from "../../model/text.js";
import { type Demand, fromStored, shapeKey } from "../../scheduler/demand.js";

/** Taken off the place of a waiter that goes to the head. It is more than there will ever be waiters. */
const HEAD_START = 2 ** 50;

/** The waiters of one shape and one atespace, first come first. If the first cannot be served, none can. */
export interface Lane {
  readonly demand: Demand;
  /** Empty for the evacuees, which no quota holds back. */
  readonly atespace: string;
  readonly waiters: Waiter[];
}

/** Which lanes could be served now. */
export interface Servable {
  /** Only this one's, if given. */
  readonly atespace?: string;
  readonly fits: (demand: Demand) => boolean;
  readonly withinQuota: (lane: Lane) => boolean;
}

/** The actors that wait, in lanes, so that only the first of each lane need ever be tried. */
export class WaiterIndex {
  /** By shape, and then by atespace. */
  readonly #shapes = new Map<string, Map<string, Lane>>();
  /** The last place given, not counting a head start. */
  #lastPlace = 0;
  /** Undefined from the coming or going of a shape until it is next asked for. */
  #leastSize: Size | undefined;

  get shapes(): number {
    return this.#shapes.size;
  }

  /** Every waiter needs at least this much of each resource. */
  get leastSize(): Size {
    if (this.#shapes.size === 0) return NOTHING;
    return (this.#leastSize ??= this.lanes()
      .map(({ demand }) => demand.size)
      .reduce(smaller));
  }

  lanes(): Lane[] {
    return [...this.#shapes.values()].flatMap((lanes) => [...lanes.values()]);
  }

  nextPlace(atHead: boolean): number {
    return this.#lastPlace + 1 - (atHead ? HEAD_START : 0);
  }

  has(demand: Demand): boolean {
    return this.#shapes.has(shapeKey(demand));
  }

  replace(before: Waiter | undefined, after: Waiter | undefined): void {
    if (before) this.#remove(before);
    if (after) this.#add(after);
  }

  /** How many wait in each class, by reason. */
  counts(): { sandboxClass: string; reason: string; actors: number }[] {
    const counts = new Map<string, { sandboxClass: string; reason: string; actors: number }>();
    for (const { demand, waiters } of this.lanes()) {
      for (const { reason } of waiters) {
        const key = `${demand.sandboxClass} ${reason}`;
        const count = counts.get(key) ?? { sandboxClass: demand.sandboxClass, reason, actors: 0 };
        if (count.actors++ === 0) counts.set(key, count);
      }
    }
    return [...counts].sort(([a], [b]) => compareText(a, b)).map(([, count]) => count);
  }

  /** Of the lanes that could be served, the one that `order` puts first. */
  first({ atespace, fits, withinQuota }: Servable, order: (a: Lane, b: Lane) => number): Lane | undefined {
    let best: Lane | undefined;
    for (const lanes of this.#shapes.values()) {
      for (const lane of atespace === undefined ? lanes.values() : [lanes.get(atespace)]) {
        if (!lane || (best && order(lane, best) >= 0)) continue;
        if (!fits(lane.demand)) break;
        if (withinQuota(lane)) best = lane;
      }
    }
    return best;
  }

  #add(waiter: Waiter): void {
    const [demand, atespace] = [fromStored(present(waiter.demand)), laneOf(waiter)];
    const key = shapeKey(demand);
    const lanes = this.#shapes.get(key) ?? new Map<string, Lane>();
    if (lanes.size === 0) this.#leastSize = undefined;
    const lane = lanes.get(atespace) ?? { demand, atespace, waiters: [] };
    lane.waiters.splice(positionFor(lane.waiters, waiter), 0, waiter);
    this.#shapes.set(key, lanes.set(atespace, lane));
    this.#lastPlace = Math.max(this.#lastPlace, waiter.place + (isAtHead(waiter) ? HEAD_START : 0));
  }

  #remove(waiter: Waiter): void {
    const key = shapeKey(fromStored(present(waiter.demand)));
    const lanes = present(this.#shapes.get(key));
    const { waiters } = present(lanes.get(laneOf(waiter)));
    waiters.splice(waiters.indexOf(waiter, positionFor(waiters, waiter)), 1);
    if (waiters.length === 0) lanes.delete(laneOf(waiter));
    if (lanes.size > 0) return;
    this.#shapes.delete(key);
    this.#leastSize = undefined;
  }
}

export function isAtHead({ place }: Waiter): boolean {
  return place < 0;
}

function laneOf({ actor, evacuee }: Waiter): string {
  return evacuee ? "" : present(actor).atespace;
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
