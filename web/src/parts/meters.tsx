import type { VNode } from "preact";
import type { Amounts } from "../../../gen/berth/v1/survey_pb.js";
import { percentOf, percentText } from "../../../src/model/quantity.js";
import { bytesShareText, numberText } from "../format.js";

export type Sums = Omit<Amounts, "$typeName" | "$unknown">;

/** From here on a gauge changes colour, as a warning. */
export const NEARLY_FULL_PERCENT = 90;

/** Gauges of slots, cpu and memory. One of which nothing is offered or booked is undefined. */
export function meters(booked: Sums | undefined, capacity: Sums | undefined): (VNode | undefined)[] {
  return [
    meter("Slots", booked?.slots, capacity?.slots, shareText),
    meter("CPU", booked?.cpuCores, capacity?.cpuCores, shareText),
    meter("Memory", booked?.memoryBytes, capacity?.memoryBytes, bytesShareText),
  ];
}

function meter(label: string, part = 0, whole = 0, describe: typeof shareText): VNode | undefined {
  if (part === 0 && whole === 0) return undefined;
  const percent = percentOf(part, whole);
  return (
    <span class="meter">
      <span>{describe(part, whole)}</span> <span class="muted">{percentText(part, whole)}</span>
      <span
        class="track"
        role="meter"
        aria-label={`${label} booked`}
        aria-valuenow={percent}
        aria-valuetext={describe(part, whole)}
      >
        <span class={percent >= NEARLY_FULL_PERCENT ? "high" : undefined} style={{ width: `${percent}%` }} />
      </span>
    </span>
  );
}

function shareText(part: number, whole: number): string {
  return `${numberText(part)} / ${numberText(whole)}`;
}
