import type { VNode } from "preact";
import { type FindWorkersResponse, WorkerStanding } from "../../../gen/berth/v1/survey_pb.js";
import { workerClass } from "../../../src/model/sandbox-class.js";
import { describeTaint } from "../../../src/model/taints.js";
import { PAGE_ROWS, survey } from "../data/api.js";
import { usePoll } from "../data/live.js";
import { countText } from "../format.js";
import { blamesField, type Field, Filters } from "../parts/filters.js";
import { Pager } from "../parts/pager.js";
import { Empty, Loaded, Section } from "../parts/section.js";
import { Table } from "../parts/table.js";
import { badge, chips, link, pairs } from "../parts/values.js";
import { listHref, type Query } from "../route.js";
import { type Standing, STANDINGS, valueOf } from "../words.js";
import { FleetMap } from "./fleet-map.js";
import { NoWorkers, poolText, useStandings, workerMeters } from "./worker-values.js";

const FIELDS: readonly Field[] = [
  { name: "class", path: "filter.sandbox_class" },
  { name: "pool", path: "filter.worker_pool" },
  { name: "namespace", path: "filter.worker_namespace" },
  { name: "labels", path: "filter.label_selector", example: "such as zone=a,tier in (gold,silver)" },
  { name: "standing", path: "filter.standing", choices: STANDINGS },
];
const COLUMNS = ["Worker", "Class", "Pool", "Standing", "Slots", "CPU", "Memory", "Labels", "Taints"];

export function WorkersView({ query }: { query: Query }): VNode {
  const { from, ...chosen } = query;
  const filter = {
    sandboxClass: query.class,
    workerPool: query.pool,
    workerNamespace: query.namespace,
    labelSelector: query.labels,
    ...standingFilter(valueOf(STANDINGS, query.standing)),
  };
  const map = usePoll(listHref("workers", chosen), (options) => survey.mapWorkers({ filter }, options));
  // One extra row is fetched, because the link to the next page needs its name.
  const page = usePoll(listHref("workers", query), (options) =>
    survey.findWorkers({ filter, startName: from, options: { pageSize: PAGE_ROWS + 1 } }, options),
  );
  return (
    <>
      <Filters list="workers" fields={FIELDS} filter={chosen} refusal={page.refusal} />
      {!map.refusal && map.data?.classes.length !== 0 && (
        <Section title="Map">
          <Loaded live={map}>{(data) => <FleetMap map={data} filter={chosen} />}</Loaded>
        </Section>
      )}
      {!blamesField(FIELDS, page.refusal) && (
        <Section title="List">
          <Loaded live={page}>{(data) => <WorkerPage page={data} query={query} />}</Loaded>
        </Section>
      )}
    </>
  );
}

function standingFilter(standing: Standing | undefined): { standing?: WorkerStanding; full?: boolean } {
  if (standing === "no-room") return { full: true };
  return standing === "some-room" ? { standing: WorkerStanding.PARTIAL, full: false } : { standing };
}

function WorkerPage({ page, query }: { page: FindWorkersResponse; query: Query }): VNode {
  const { from, ...filter } = query;
  const standingOf = useStandings();
  if (page.totalWorkers === 0)
    return Object.keys(filter).length > 0 ? <Empty>No worker matches these filters.</Empty> : <NoWorkers />;
  const more = page.workers.length > PAGE_ROWS || page.nextPageToken !== "";
  const rows = more ? page.workers.slice(0, -1) : page.workers;
  return (
    <>
      <Pager
        summary={`${rows.length} of ${countText(page.totalWorkers, "worker")}${from ? `, from ${from}` : ""}`}
        page={from}
        next={more ? page.workers.at(-1)?.metadata?.name : undefined}
        hrefOf={(name) => listHref("workers", { ...filter, from: name })}
      />
      <Table label="Workers" columns={COLUMNS} rows={rows} keyOf={({ metadata }) => metadata?.name ?? ""}>
        {(worker) => {
          const { Slots, CPU, Memory } = workerMeters(worker);
          const standing = standingOf(worker);
          return [
            link("workers", worker.metadata),
            workerClass(worker),
            poolText(worker),
            standing && badge(standing),
            Slots,
            CPU,
            Memory,
            pairs(worker.labels),
            chips(worker.taints.map(describeTaint)),
          ];
        }}
      </Table>
    </>
  );
}
