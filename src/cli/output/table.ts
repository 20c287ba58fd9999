import { printable } from "../terminal.js";

export interface Column<T> {
  readonly title: string;
  /** Shown only with `-o wide`. */
  readonly wide?: boolean;
  cell(object: T): string;
}

const GAP = "   ";

/** Lines up the cells of each column. Passing the same `widths` again lines later rows up with these. */
export function align(rows: readonly (readonly string[])[], widths: number[] = []): string[] {
  // Escaped first, since an escape is wider than its character.
  const escaped = rows.map((row) => row.map(printable));
  for (const row of escaped) {
    row.forEach((cell, index) => (widths[index] = Math.max(widths[index] ?? 0, cell.length)));
  }
  return escaped.map((row) =>
    row
      .map((cell, index) => cell.padEnd(widths[index] ?? 0))
      .join(GAP)
      .trimEnd(),
  );
}
