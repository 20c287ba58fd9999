import type { VNode } from "preact";
import { PAGE_ROWS, quotas, survey } from "../data/api.js";
import { usePoll } from "../data/live.js";
import { countText } from "../format.js";
import { Pager } from "../parts/pager.js";
import { Empty, Loaded, Section } from "../parts/section.js";
import { Table } from "../parts/table.js";
import { link, refText } from "../parts/values.js";
import { listHref, type Query } from "../route.js";
import { AtespaceTable } from "./atespace-table.js";
import { quotaMeters } from "./quota-meters.js";

const LIMITS = ["Running", "Actors", "CPU", "Memory"];

export function AtespacesView({ query: { page = "" } }: { query: Query }): VNode {
  const summary = usePoll("actors", (options) => survey.summarizeActors({}, options));
  const limited = usePoll(page, (options) =>
    quotas.listQuotas({ options: { pageSize: PAGE_ROWS, pageToken: page } }, options),
  );
  return (
    <>
      <Section title="Actors by atespace">
        <Loaded live={summary}>{({ atespaces }) => <AtespaceTable atespaces={atespaces} all />}</Loaded>
      </Section>
      <Section title="Quotas">
        <Loaded live={limited}>
          {({ quotas: rows, nextPageToken }) =>
            rows.length === 0 && !page ? (
              <Empty>No atespace that you may see has a quota.</Empty>
            ) : (
              <>
                <Pager
                  summary={`${countText(rows.length, "quota")} on this page`}
                  page={page}
                  next={nextPageToken}
                  hrefOf={(token) => listHref("atespaces", { page: token })}
                />
                <Table
                  label="Quotas"
                  columns={["Atespace", ...LIMITS]}
                  rows={rows}
                  keyOf={({ metadata }) => refText(metadata)}
                >
                  {(quota) => {
                    const meters = quotaMeters(quota);
                    return [link("atespaces", quota.metadata), ...LIMITS.map((limit) => meters[limit])];
                  }}
                </Table>
              </>
            )
          }
        </Loaded>
      </Section>
    </>
  );
}
