import type { VNode } from "preact";
import type { Ref } from "../../../src/model/refs.js";
import { fleet } from "../data/api.js";
import { usePoll } from "../data/live.js";
import { numberText } from "../format.js";
import { Loaded, Section } from "../parts/section.js";

interface Props {
  actor: Ref;
  /** When this changes, the explanation is fetched again at once, so that it never describes the earlier state. */
  phase: string;
}

export function Explanation({ actor, phase }: Props): VNode {
  const live = usePoll(phase, (options) => fleet.explainPlacement({ actor }, options));
  return (
    <Section title="Placement">
      <Loaded live={live}>
        {({ summary, refusalReason, sandboxClass, totalWorkers, eligibleWorkers, exclusions }) => (
          <>
            <p class={refusalReason ? "warn" : undefined}>{summary}</p>
            <h3>Where it fits now, in class {sandboxClass}</h3>
            <ul class="tally" aria-label="Workers by the first rule that they fail">
              <li>
                <span>All workers</span> {numberText(totalWorkers)}
              </li>
              {exclusions.map(({ description, workers }) => (
                <li class="muted">
                  <span>{description}</span> −{numberText(workers)}
                </li>
              ))}
              <li>
                <strong>Workers that fit</strong> <strong>{numberText(eligibleWorkers)}</strong>
              </li>
            </ul>
          </>
        )}
      </Loaded>
    </Section>
  );
}
