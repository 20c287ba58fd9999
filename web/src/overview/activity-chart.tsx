import type { VNode } from "preact";
import type { Activity } from "../../../gen/berth/v1/survey_pb.js";
import { percentOf } from "../../../src/model/quantity.js";
import { countText, numberText, sum } from "../format.js";
import { time } from "../parts/values.js";

/** Ten minutes, in the server's steps of ten seconds. It sends fewer if it has started since. */
const STEPS = 60;

export function ActivityChart({ activity }: { activity: readonly Activity[] }): VNode {
  return (
    <>
      <Series noun="placement" counts={activity.map(({ placements }) => placements)} />
      <Series noun="refusal" counts={activity.map(({ refusals }) => refusals)} />
      <p class="spread muted">
        <small>10 minutes ago</small> <small>now</small>
      </p>
      {activity.length < STEPS && (
        <small class="muted">No data before {time(activity[0]?.startTime)}, when this server started.</small>
      )}
    </>
  );
}

/** Each series has its own scale, or a few refusals would vanish beside thousands of placements. */
function Series({ noun, counts }: { noun: string; counts: readonly number[] }): VNode {
  const peak = Math.max(0, ...counts);
  return (
    <figure>
      <figcaption class="spread">
        <span>{countText(sum(counts, Number), noun)}</span>{" "}
        {peak > 0 && <small class="muted">at most {numberText(peak)} in 10 s</small>}
      </figcaption>
      <div class={`bars ${noun}`} role="img" aria-label={`Chart of ${noun}s in the last 10 minutes`}>
        {counts.length < STEPS && <i style={{ flex: STEPS - counts.length }} />}
        {counts.map((count) => (
          <span title={countText(count, noun)} style={{ height: `${percentOf(count, peak)}%` }} />
        ))}
      </div>
    </figure>
  );
}
