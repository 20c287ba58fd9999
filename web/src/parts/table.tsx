import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { numberText } from "../format.js";

/** Sums by pool or atespace come whole, and redrawing thousands of rows each second would stall the page. */
const FIRST_ROWS_MAX = 100;

interface Props<T> {
  label: string;
  columns: readonly string[];
  rows: readonly T[];
  /** Keeps the focus on its row when others come and go. */
  keyOf: (row: T) => string;
  /** One for each column. The first names the row. */
  children: (row: T) => ComponentChildren[];
  kind?: "numbers";
}

export function Table<T>({ label, columns, rows, keyOf, children: cellsOf, kind }: Props<T>): VNode {
  const [all, setAll] = useState(false);
  const shown = all ? rows : rows.slice(0, FIRST_ROWS_MAX);
  return (
    <div class="scroll">
      <table aria-label={label} class={kind}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th scope="col">{column}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map((row) => (
            <tr key={keyOf(row)}>
              {cellsOf(row).map((cell, index) =>
                index === 0 ? (
                  <th scope="row">{cell}</th>
                ) : (
                  <td data-label={columns[index]} class={cell ? undefined : "none"}>
                    {cell || "–"}
                  </td>
                ),
              )}
            </tr>
          ))}
        </tbody>
      </table>
      {shown.length < rows.length && (
        <button onClick={() => setAll(true)}>Show all {numberText(rows.length)}</button>
      )}
    </div>
  );
}
