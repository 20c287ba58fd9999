import type { VNode } from "preact";
import { useCell } from "./data/cell.js";
import { outages } from "./data/outages.js";
import { timeText } from "./format.js";

export function OutageBanner(): VNode | null {
  const all = [...useCell(outages).values()];
  if (!all[0]) return null;
  const times = all.flatMap(({ goodAtMs }) => goodAtMs ?? []);
  return (
    <p class="banner" role="alert">
      <strong>Lost the server.</strong>{" "}
      {times.length > 0 ? `Showing data from ${timeText(Math.max(...times))}.` : "This view has no data yet."}{" "}
      Trying again. <small>({all[0].cause})</small>
    </p>
  );
}
