import type { VNode } from "preact";
import type { PoolSummary } from "../../../gen/berth/v1/survey_pb.js";
import { isInService } from "../../../src/model/candidate.js";
import { bytesShareText, numberText } from "../format.js";
import { meter } from "../parts/meters.js";
import { Empty } from "../parts/section.js";
import { Table } from "../parts/table.js";
import { listHref, type Query } from "../route.js";
import { NoWorkers, poolText } from "../workers/worker-values.js";
import { countWorkers, total } from "./pool-sums.js";

const COLUMNS = [
  "Class and pool",
  "In service",
  "Usable slots",
  "Slots booked",
  "CPU booked",
  "Memory booked",
];
const GAUGES = [
  ["Slots", "slots"],
  ["CPU", "cpuCores"],
  ["Memory", "memoryBytes", bytesShareText],
] as const;

interface Row {
  readonly name: string;
  readonly query: Query;
  readonly pools: readonly PoolSummary[];
}

export function Capacity({ pools }: { pools: readonly PoolSummary[] }): VNode {
  if (pools.length === 0) return <NoWorkers />;
  const classes = new Set(pools.map(({ sandboxClass }) => sandboxClass).filter(Boolean));
  if (classes.size === 0) {
    return (
      <Empty command="berth register worker NAME --sandbox-class gvisor --actors 8">
        No worker has registered, so there is no capacity. Start its agent, or run
      </Empty>
    );
  }
  return (
    <Table
      label="Capacity"
      columns={COLUMNS}
      rows={[...classes].flatMap((name) => rowsOf(name, pools))}
      keyOf={({ query }) => listHref("workers", query)}
    >
      {({ name, query, pools }) => [
        <a class={query.pool ? "pool" : "class"} href={listHref("workers", query)}>
          {name}
        </a>,
        <span class="unbroken">
          {numberText(countWorkers(pools, isInService))} of {numberText(countWorkers(pools))}
        </span>,
        numberText(total(pools, "room")),
        ...GAUGES.map(([label, resource, describe]) => {
          const [booked, capacity] = [total(pools, "booked", resource), total(pools, "capacity", resource)];
          return booked + capacity > 0 && meter(label, booked, capacity, describe);
        }),
      ]}
    </Table>
  );
}

/** A class's sums, then those of each of its pools. */
function rowsOf(sandboxClass: string, all: readonly PoolSummary[]): Row[] {
  const pools = all.filter((pool) => pool.sandboxClass === sandboxClass);
  return [
    { name: sandboxClass, query: { class: sandboxClass }, pools },
    ...pools.map((pool) => ({
      name: poolText(pool),
      query: { class: sandboxClass, pool: pool.workerPool, namespace: pool.workerNamespace },
      pools: [pool],
    })),
  ];
}
