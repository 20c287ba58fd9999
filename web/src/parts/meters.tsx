import type { VNode } from "preact";
import { percentOf, percentText, type ResourceName, toUnits } from "../../../src/model/quantity.js";
import { amountIn, type Size } from "../../../src/model/size.js";
import { bytesShareText, resourceText, shareText } from "../format.js";

/** From here on a gauge changes colour, as a warning. */
export const NEARLY_FULL_PERCENT = 90;

/** A gauge of how much of something is booked. */
export function meter(label: string, part: number, whole: number, describe = shareText): VNode {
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

export function resourceMeter(name: ResourceName, booked: Size, whole: Size): VNode {
  return meter(
    resourceText(name),
    toUnits(amountIn(booked, name)),
    toUnits(amountIn(whole, name)),
    name === "memory" ? bytesShareText : shareText,
  );
}
