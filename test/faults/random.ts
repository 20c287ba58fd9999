import { createHash } from "node:crypto";

/** Choices that a seed repeats. */
export class Random {
  #draws = 0;

  constructor(private readonly seed: string) {}

  /** From 0 up to 1. */
  readonly next = () =>
    createHash("sha256").update(`${this.seed} ${this.#draws++}`).digest().readUInt32BE() / 2 ** 32;

  below(count: number) {
    return Math.floor(this.next() * count);
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)]!;
  }

  /** Each row once, in a shuffled order, so that a short round misses none; from then on, by weight. */
  *deal<Row extends { weight: number }>(table: Record<string, Row>): Generator<[string, Row], never> {
    const rows = Object.entries(table);
    const weighted = rows.flatMap((row) => Array<typeof row>(row[1].weight).fill(row));
    while (rows.length > 0) yield* rows.splice(this.below(rows.length), 1);
    for (;;) yield this.pick(weighted);
  }
}
