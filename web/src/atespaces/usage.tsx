import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { VNode } from "preact";
import type { AtespaceUsage } from "../../../gen/berth/v1/usage_pb.js";
import { usage } from "../data/api.js";
import { SLOW, usePoll } from "../data/live.js";
import { numberText, resourceText } from "../format.js";
import { Empty, Loaded, Section } from "../parts/section.js";
import { Table } from "../parts/table.js";

const DAY_MS = 86_400_000;
const PERIODS = { "Last day": DAY_MS, "Last 30 days": 30 * DAY_MS, "All time": Infinity };

export function Usage({ atespace }: { atespace: string }): VNode {
  const live = usePoll(
    atespace,
    (options) =>
      Promise.all(
        Object.values(PERIODS).map(async (spanMs) => {
          const since = timestampFromMs(Math.max(0, Date.now() - spanMs));
          return (await usage.getUsage({ atespace, since }, options)).usage[0];
        }),
      ),
    SLOW,
  );
  return (
    <Section title="Usage">
      <Loaded live={live}>
        {(periods) => {
          const hours = periods.map(hoursOf);
          const measures = Object.keys(hours.at(-1) ?? {});
          return measures.length === 0 ? (
            <Empty>None of its actors has run yet.</Empty>
          ) : (
            <Table
              label="Usage"
              kind="numbers"
              columns={["Booked", ...Object.keys(PERIODS)]}
              rows={measures}
              keyOf={String}
            >
              {(measure) => [measure, ...hours.map((each) => numberText(each[measure] ?? 0))]}
            </Table>
          );
        }}
      </Loaded>
    </Section>
  );
}

function hoursOf(used: AtespaceUsage | undefined): Record<string, number> {
  if (!used) return {};
  const resources = Object.entries(used.resourceSeconds).map(([name, seconds]): [string, number] =>
    name === "memory"
      ? ["Memory GiB-hours", seconds / 3600 / 2 ** 30]
      : [`${resourceText(name)} hours`, seconds / 3600],
  );
  return { "Actor hours": used.actorSeconds / 3600, ...Object.fromEntries(resources) };
}
