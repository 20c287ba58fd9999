import { type Labels, sameLabels } from "../model/labels.js";
import type { Demand } from "./demand.js";

const NO_LABELS: Labels = {};
const NOBODY: ReadonlySet<number> = new Set();

/** The seats of the workers that have each label. */
export class LabelIndex {
  readonly #seats = new Map<string, Set<number>>();

  replace(seat: number, before = NO_LABELS, after = NO_LABELS): void {
    if (before === after || sameLabels(before, after)) return;
    for (const id of Object.entries(before).map(labelId)) {
      const seats = this.#seats.get(id);
      if (seats?.delete(seat) && seats.size === 0) this.#seats.delete(id);
    }
    for (const id of Object.entries(after).map(labelId))
      this.#seats.set(id, (this.#seats.get(id) ?? new Set<number>()).add(seat));
  }

  /** Those that have the rarest of these labels, if there are labels. */
  rarest(labels: Demand["labels"]): ReadonlySet<number> | undefined {
    let fewest: ReadonlySet<number> | undefined;
    for (const label of labels) {
      const seats = this.#seats.get(labelId(label)) ?? NOBODY;
      if (!fewest || seats.size < fewest.size) fewest = seats;
    }
    return fewest;
  }
}

function labelId([key, value]: readonly [string, string]): string {
  return `${key}=${value}`;
}
