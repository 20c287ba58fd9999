import type { VNode } from "preact";
import { type PoolSummary, WorkerStanding } from "../../../gen/berth/v1/survey_pb.js";
import { numberText } from "../format.js";
import { Empty } from "../parts/section.js";
import { badge } from "../parts/values.js";
import { listHref } from "../route.js";
import { SHOWN_STANDINGS } from "../words.js";
import { poolText } from "../workers/worker-values.js";
import { countStanding, countWorkers } from "./pool-sums.js";

export function Standings({ pools }: { pools: readonly PoolSummary[] }): VNode {
  if (pools.length === 0) return <Empty>None.</Empty>;
  const unregistered = pools.filter(({ sandboxClass }) => !sandboxClass);
  return (
    <>
      <ul class="tally">
        {SHOWN_STANDINGS.map((word) => {
          const count = countStanding(pools, word.value);
          return (
            count > 0 &&
            word.value !== WorkerStanding.UNREGISTERED && (
              <li key={word.slug}>
                <a href={listHref("workers", { standing: word.slug })}>
                  {badge(word)} {numberText(count)}
                </a>
              </li>
            )
          );
        })}
      </ul>
      {unregistered.length > 0 && (
        <>
          <h3>Unregistered, so without a class</h3>
          <ul class="tally" aria-label="Unregistered workers">
            {unregistered.map((pool) => (
              <li key={poolText(pool)}>
                <a
                  href={listHref("workers", {
                    standing: "unregistered",
                    pool: pool.workerPool,
                    namespace: pool.workerNamespace,
                  })}
                >
                  <span>Pool {poolText(pool)}</span> {numberText(countWorkers([pool]))}
                </a>
              </li>
            ))}
          </ul>
        </>
      )}
    </>
  );
}
