import type { VNode } from "preact";
import { hostOf } from "../../../src/model/actor.js";
import { conditionOf } from "../../../src/model/conditions.js";
import { AtespaceTable } from "../atespaces/atespace-table.js";
import { survey } from "../data/api.js";
import { usePoll } from "../data/live.js";
import type { Field } from "../parts/filters.js";
import { ScopedList } from "../parts/scoped-list.js";
import { Empty, Loaded, Section } from "../parts/section.js";
import { badge, link, time } from "../parts/values.js";
import type { Query } from "../route.js";
import { PHASES } from "../words.js";
import { findActors } from "./find-actors.js";
import { phaseWord } from "./phase.js";

const FIELDS: readonly Field[] = [
  { name: "name", path: "name" },
  { name: "class", path: "sandbox_class" },
  { name: "state", path: "state", choices: PHASES },
  { name: "labels", path: "label_selector", example: "such as team=a,tier!=web" },
];

export function ActorsView({ query }: { query: Query }): VNode {
  return (
    <ScopedList
      list="actors"
      noun="actor"
      query={query}
      fields={FIELDS}
      command="berth create actor a1 --template NAME"
      columns={["Actor", "State", "Reason", "Template", "Worker", "Changed"]}
      ask={(_, options) => findActors(query, options)}
      summary={<Counts query={query} />}
    >
      {(actor) => [
        link("actors", actor.metadata),
        badge(phaseWord(actor)),
        conditionOf(actor, "Ready")?.reason,
        link("templates", actor.actorTemplate),
        link("workers", { name: hostOf(actor) }),
        time(actor.metadata?.updateTime),
      ]}
    </ScopedList>
  );
}

function Counts({ query }: { query: Query }): VNode {
  const { atespace = "" } = query;
  const live = usePoll(atespace, (options) => survey.summarizeActors({ atespace }, options));
  const ignored = FIELDS.map(({ name }) => name).filter((name) => name !== "state" && query[name]);
  return (
    <Section title="Actors by atespace">
      {ignored.length > 0 && (
        <Empty>These counts are not filtered by {ignored.join(" or ")}. The list below is.</Empty>
      )}
      <Loaded live={live}>
        {({ atespaces }) =>
          atespace && atespaces.length === 0 ? (
            <Empty>There is no atespace named “{atespace}”.</Empty>
          ) : (
            <AtespaceTable atespaces={atespaces} />
          )
        }
      </Loaded>
    </Section>
  );
}
