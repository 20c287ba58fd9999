import { type Size, NOTHING, plus, minus } from "../../model/size.js";

/** A running sum for each atespace, over the rows of one table. */
export class SumsByAtespace<Row> {
  readonly #sums = new Map<string, Size>();

  /** `partOf` gives what a row adds, and to whose sum. A part has at least one slot. */
  constructor(private readonly partOf: (row: Row) => readonly [atespace: string, size: Size] | undefined) {}

  of(atespace: string): Size {
    return this.#sums.get(atespace) ?? NOTHING;
  }

  /** Those whose sum is not nothing. */
  atespaces(): string[] {
    return [...this.#sums.keys()];
  }

  replace(before: Row | undefined, after: Row | undefined): void {
    if (after) this.#count(after, plus);
    if (before) this.#count(before, minus);
  }

  #count(row: Row, combine: (a: Size, b: Size) => Size): void {
    const part = this.partOf(row);
    if (!part) return;
    const [atespace, size] = part;
    const sum = combine(this.of(atespace), size);
    if (sum.slots > 0) this.#sums.set(atespace, sum);
    else this.#sums.delete(atespace);
  }
}
