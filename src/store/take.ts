import type { Bounds } from "./driver.js";

/** The rows that fit within the bounds, and whether the source had more. */
export function take<Row extends { body: Uint8Array }>(
  source: Iterable<Row>,
  bounds: Bounds,
): { rows: Row[]; more: boolean } {
  const rows: Row[] = [];
  let bytes = 0;
  for (const row of source) {
    bytes += row.body.length;
    if (rows.length === bounds.rowsMax || (rows.length > 0 && bytes > bounds.bytesMax))
      return { rows, more: true };
    rows.push(row);
  }
  return { rows, more: false };
}
