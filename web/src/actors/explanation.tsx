import type { VNode } from "preact";
import { fleet } from "../data/api.js";
import { usePoll } from "../data/live.js";
import { numberText } from "../format.js";
import { Loaded, Section } from "../parts/section.js";
import { badge } from "../parts/values.js";

export function Explanation({ atespace, name }: { atespace: string; name: string }): VNode {
  const live = usePoll(`${atespace}/${name}`, (options) =>
    fleet.explainPlacement({ actor: { atespace, name } }, options),
  );
  return (
    <Section title="Placement">
      <Loaded live={live}>
        {({
          summary,
          refusalReason,
          currentWorker,
          sandboxClass,
          totalWorkers,
          eligibleWorkers,
          exclusions,
        }) => (
          <>
            <p>
              {refusalReason && badge({ slug: refusalReason, tone: "warn" })} {summary}
            </p>
            <h3>
              If it {currentWorker ? "needed another worker" : "were resumed"} now, in class {sandboxClass}
            </h3>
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
