import type { Candidate } from "../model/candidate.js";
import type { Demand } from "./demand.js";
import { firstFailure, type PlacementSettings, type Rule, RULES } from "./rules.js";

/** How a fleet answers a demand: each worker is eligible, or counted under the first rule that it fails. */
export interface Tally {
  readonly eligible: number;
  /** In the order of the rules, without those that exclude nobody. */
  readonly excluded: readonly (readonly [rule: Rule, workers: number])[];
}

/** `failing` is given a rule's place in the order. */
export function tallyOf(eligible: number, failing: (place: number) => number | undefined): Tally {
  const counts = RULES.map((rule, place) => [rule, failing(place) ?? 0] as const);
  return { eligible, excluded: counts.filter(([, workers]) => workers > 0) };
}

/** Eligible workers are sorted only this finely by load, so that moving one takes constant time. */
const LOAD_BANDS = 32;
/** How many workers of the best band are compared exactly. */
const SAMPLE_WORKERS = 8;

// A verdict is 0 for a vacant seat, one more than the place of the rule that failed, or FIRST_BAND plus a load band.
const FIRST_BAND = RULES.length + 1;

/** Where every worker stands for one shape of actor. Workers are known by their seats in the index. */
export class Shape {
  readonly demand: Demand;
  /** Changes of workers since it was last asked for. */
  idleChanges = 0;
  readonly #settings: PlacementSettings;
  readonly #failures = new Array<number>(FIRST_BAND).fill(0);
  /** The seats of the eligible workers, idle ones first. */
  readonly #bands = Array.from({ length: LOAD_BANDS + 1 }, (): number[] => []);
  /** For each seat, its verdict in the low byte, and above that its position in its band. */
  #standings: Uint32Array;

  constructor(demand: Demand, settings: PlacementSettings, seats: readonly (Candidate | undefined)[]) {
    this.#settings = settings;
    this.demand = demand;
    this.#standings = new Uint32Array(seats.length);
    seats.forEach((candidate, seat) => this.update(seat, candidate));
  }

  update(seat: number, candidate: Candidate | undefined): void {
    if (seat >= this.#standings.length) {
      const grown = new Uint32Array(2 * (seat + 1));
      grown.set(this.#standings);
      this.#standings = grown;
    }
    const verdict = candidate
      ? firstFailure(candidate, this.demand, this.#settings) + 1 ||
        FIRST_BAND + Math.ceil(candidate.load * LOAD_BANDS)
      : 0;
    const standing = this.#standings[seat] ?? 0;
    if (verdict === (standing & 0xff)) return;
    this.#leave(standing & 0xff, standing >>> 8);
    this.#standings[seat] = verdict | (this.#enter(verdict, seat) << 8);
  }

  /** A few seats from the band that the policy prefers. None only if no worker is eligible. */
  shortlist(): number[] {
    const band =
      this.#settings.placement === "spread" ? this.#bands.find(isOccupied) : this.#bands.findLast(isOccupied);
    return band?.slice(-SAMPLE_WORKERS) ?? [];
  }

  tally(): Tally {
    const eligible = this.#bands.reduce((sum, band) => sum + band.length, 0);
    return tallyOf(eligible, (place) => this.#failures[place + 1]);
  }

  /** Returns the seat's position in its band. */
  #enter(verdict: number, seat: number): number {
    if (verdict >= FIRST_BAND) return this.#band(verdict).push(seat) - 1;
    this.#failures[verdict] = (this.#failures[verdict] ?? 0) + 1;
    return 0;
  }

  #leave(verdict: number, position: number): void {
    if (verdict < FIRST_BAND) {
      this.#failures[verdict] = (this.#failures[verdict] ?? 0) - 1;
      return;
    }
    const band = this.#band(verdict);
    const last = band.pop();
    if (last === undefined || position === band.length) return;
    band[position] = last;
    this.#standings[last] = verdict | (position << 8);
  }

  #band(verdict: number): number[] {
    return this.#bands[verdict - FIRST_BAND] ?? [];
  }
}

function isOccupied(band: readonly number[]): boolean {
  return band.length > 0;
}
