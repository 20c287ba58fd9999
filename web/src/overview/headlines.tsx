import type { VNode } from "preact";
import { ActorState } from "../../../gen/ateapi/actor_pb.js";
import { type AtespaceSummary, type PoolSummary, WorkerStanding } from "../../../gen/berth/v1/survey_pb.js";
import { isInService } from "../../../src/model/candidate.js";
import { countActors } from "../actors/phase.js";
import { numberText, sum } from "../format.js";
import { listHref } from "../route.js";
import { type Phase, PHASES, type Tone, wordFor } from "../words.js";
import { countStanding, countWorkers, total } from "./pool-sums.js";

interface Props {
  pools: readonly PoolSummary[] | undefined;
  atespaces: readonly AtespaceSummary[] | undefined;
}

const HEADLINE_PHASES: readonly Phase[] = [ActorState.RUNNING, "waiting", ActorState.CRASHED];

export function Headlines({ pools, atespaces }: Props): VNode {
  return (
    <ul class="headlines" aria-label="Totals">
      {pools && (
        <>
          <Headline
            label="Workers in service"
            count={countWorkers(pools, isInService)}
            of={countWorkers(pools)}
            href={listHref("workers")}
          />
          <Headline
            label="Unregistered workers"
            count={countStanding(pools, WorkerStanding.UNREGISTERED)}
            tone="warn"
            href={listHref("workers", { standing: "unregistered" })}
          />
          <Headline
            label="Slots booked"
            count={total(pools, "booked")}
            of={total(pools, "capacity")}
            href={listHref("workers")}
          />
        </>
      )}
      {atespaces &&
        HEADLINE_PHASES.map((phase) => {
          const { slug, tone } = wordFor(PHASES, phase);
          const count = sum(atespaces, (each) => countActors(each, phase));
          return (
            <Headline
              label={`Actors ${slug}`}
              count={count}
              tone={tone}
              href={listHref("actors", { state: slug })}
            />
          );
        })}
    </ul>
  );
}

function Headline({
  label,
  count,
  of,
  href,
  tone,
}: {
  label: string;
  count: number;
  of?: number;
  href: string;
  tone?: Tone;
}): VNode {
  return (
    <li>
      <a class="card" href={href}>
        <span class="muted">{label}</span>{" "}
        <strong class={count > 0 && tone !== "good" ? tone : undefined}>{numberText(count)}</strong>
        {of !== undefined && <small> of {numberText(of)}</small>}
      </a>
    </li>
  );
}
