import type { VNode } from "preact";
import type { AtespaceSummary } from "../../../gen/berth/v1/survey_pb.js";
import { numberText, sum, titleText } from "../format.js";
import { Empty } from "../parts/section.js";
import { Table } from "../parts/table.js";
import { listHref } from "../route.js";
import { PHASES } from "../words.js";
import { countActors } from "./phase.js";

const COLUMNS = ["Atespace", "All", ...PHASES.map(({ slug }) => titleText(slug))];

export function AtespaceTable({ atespaces }: { atespaces: readonly AtespaceSummary[] }): VNode {
  if (atespaces.length === 0)
    return (
      <Empty command="berth create atespace NAME">
        There is no atespace that you may see. An admin adds one with
      </Empty>
    );
  return (
    <>
      <Table
        label="Actors by atespace"
        kind="numbers"
        columns={COLUMNS}
        rows={atespaces}
        keyOf={({ atespace }) => atespace}
      >
        {(row) => [
          <a href={listHref("actors", { atespace: row.atespace })}>{row.atespace}</a>,
          numberText(sum(row.states, ({ actors }) => actors)),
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
      {atespaces.some(({ waiting }) => waiting > 0) && (
        <p>
          <small class="muted">An actor that waits for room also counts as suspended.</small>
        </p>
      )}
    </>
  );
}
