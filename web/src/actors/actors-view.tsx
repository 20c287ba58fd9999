import type { VNode } from "preact";
import { hostOf } from "../../../src/model/actor.js";
import { conditionOf } from "../../../src/model/conditions.js";
import { PAGE_ROWS, survey } from "../data/api.js";
import { usePoll } from "../data/live.js";
import { countText } from "../format.js";
import { blamesField, type Field, Filters } from "../parts/filters.js";
import { Pager } from "../parts/pager.js";
import { Empty, Loaded, Section } from "../parts/section.js";
import { Table } from "../parts/table.js";
import { actorLink, badge, refText, time, workerLink } from "../parts/values.js";
import { listHref, type Query } from "../route.js";
import { PHASES } from "../words.js";
import { AtespaceTable } from "./atespace-table.js";
import { type ActorPage, findActors } from "./find-actors.js";
import { phaseWord } from "./phase.js";

const FIELDS: readonly Field<"actors">[] = [
  { name: "atespace", path: "atespace" },
  { name: "class", path: "sandbox_class" },
  { name: "state", path: "state", choices: PHASES },
];
const COLUMNS = ["Actor", "State", "Reason", "Template", "Worker", "Changed"];

export function ActorsView({ query }: { query: Query<"actors"> }): VNode {
  const { atespace = "" } = query;
  const summary = usePoll(atespace, (options) => survey.summarizeActors({ atespace }, options));
  const page = usePoll(listHref("actors", query), (options) => findActors(query, options));
  return (
    <>
      <Filters list="actors" fields={FIELDS} filter={{ ...query, page: undefined }} refusal={page.refusal} />
      {summary.data && (
        <Section title="Actors by atespace">
          {atespace && summary.data.atespaces.length === 0 ? (
            <Empty>There is no atespace named “{atespace}”.</Empty>
          ) : (
            <AtespaceTable atespaces={summary.data.atespaces} />
          )}
        </Section>
      )}
      {!blamesField(FIELDS, page.refusal) && (
        <Section title="List">
          <Loaded live={page}>{(data) => <Found found={data} query={query} />}</Loaded>
        </Section>
      )}
    </>
  );
}

function Found({ found: { actors, next }, query }: { found: ActorPage; query: Query<"actors"> }): VNode {
  const { page, ...filter } = query;
  if (actors.length === 0 && !next && !page) {
    if (Object.keys(filter).length > 0) return <Empty>No actor matches these filters.</Empty>;
    return (
      <Empty command="berth create actor a1 --template NAME">There are no actors yet. Add one with</Empty>
    );
  }
  const cutShort = next !== "" && actors.length < PAGE_ROWS;
  return (
    <>
      <Pager
        summary={
          countText(actors.length, "actor") +
          (cutShort ? " so far; the search has not reached the end" : " on this page")
        }
        first={page && listHref("actors", filter)}
        next={next && listHref("actors", { ...filter, page: next })}
        nextLabel={cutShort ? "Look further" : undefined}
      />
      {actors.length > 0 && (
        <Table label="Actors" columns={COLUMNS} rows={actors} keyOf={({ metadata }) => refText(metadata)}>
          {(actor) => [
            actorLink(actor.metadata),
            badge(phaseWord(actor)),
            conditionOf(actor, "Ready")?.reason,
            refText(actor.actorTemplate),
            workerLink(hostOf(actor)),
            time(actor.metadata?.updateTime),
          ]}
        </Table>
      )}
    </>
  );
}
