import type { VNode } from "preact";
import { ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { AtespaceSummary } from "../../../gen/berth/v1/survey_pb.js";
import { countActors } from "../actors/phase.js";
import { numberText, sum, titleText } from "../format.js";
import { Empty } from "../parts/section.js";
import { Table } from "../parts/table.js";
import { link } from "../parts/values.js";
import { listHref } from "../route.js";
import { PHASES } from "../words.js";

const COLUMNS = ["Atespace", "All", ...PHASES.map(({ slug }) => titleText(slug))];
/** More would push the list of actors out of sight. */
const ROWS_MAX = 20;

/** The actors of each atespace by state. Of many atespaces it shows those in most trouble, unless told to show `all`. */
export function AtespaceTable({
  atespaces,
  all,
}: {
  atespaces: readonly AtespaceSummary[];
  all?: boolean;
}): VNode {
  if (atespaces.length === 0)
    return (
      <Empty command="berth create atespace NAME">
        There is no atespace that you may see. An admin adds one with
      </Empty>
    );
  const cut = !all && atespaces.length > ROWS_MAX;
  return (
    <>
      <Table
        label="Actors by atespace"
        kind="numbers"
        columns={COLUMNS}
        rows={cut ? atespaces.toSorted(byConcern).slice(0, ROWS_MAX) : atespaces}
        keyOf={({ atespace }) => atespace}
      >
        {(row) => [
          link("atespaces", { name: row.atespace }),
          <a href={listHref("actors", { atespace: row.atespace })}>{numberText(countAll(row))}</a>,
          ...PHASES.map(({ value, slug }) => {
            const count = numberText(countActors(row, value));
            const href = listHref("actors", { atespace: row.atespace, state: slug });
            return (
              count !== "0" && (
                <a href={href} title={`${count} ${slug} in ${row.atespace}`}>
                  {count}
                </a>
              )
            );
          }),
        ]}
      </Table>
      {cut && (
        <p class="muted">
          {ROWS_MAX} of {numberText(atespaces.length)} atespaces: those with the most crashed actors, then
          waiting, then in all. <a href={listHref("atespaces")}>See them all</a>
        </p>
      )}
      {atespaces.some(({ waiting }) => waiting > 0) && (
        <p>
          <small class="muted">An actor that waits for room also counts as suspended.</small>
        </p>
      )}
    </>
  );
}

function countAll({ states }: AtespaceSummary): number {
  return sum(states, ({ actors }) => actors);
}

function byConcern(a: AtespaceSummary, b: AtespaceSummary): number {
  return (
    countActors(b, ActorState.CRASHED) - countActors(a, ActorState.CRASHED) ||
    b.waiting - a.waiting ||
    countAll(b) - countAll(a)
  );
}
