import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { control, PAGE_ROWS } from "../data/api.js";
import { usePoll } from "../data/live.js";
import { Empty, Loaded, Section } from "../parts/section.js";
import { Table } from "../parts/table.js";
import { actorLink, badge, size, time } from "../parts/values.js";

export function Assignments({ worker }: { worker: string }): VNode {
  const [pageToken, setPageToken] = useState("");
  const live = usePoll(pageToken, (options) =>
    control.listWorkerActorAssignments(
      { worker: { name: worker }, options: { pageSize: PAGE_ROWS, pageToken } },
      options,
    ),
  );
  return (
    <Section title="Actors">
      <Loaded live={live}>
        {({ actorAssignments: rows, nextPageToken }) => (
          <>
            <p class="pager">
              {pageToken && <button onClick={() => setPageToken("")}>First page</button>}
              {nextPageToken && <button onClick={() => setPageToken(nextPageToken)}>Next page</button>}
            </p>
            {rows.length === 0 ? (
              <Empty>No {pageToken && "further "}actor is placed here.</Empty>
            ) : (
              <Table
                label="Actors"
                columns={["Actor", "Booking", "Size", "Placed"]}
                rows={rows}
                keyOf={(row) => row.actorUid + row.sandboxId}
              >
                {({ actor, releasing, resources, metadata }) => [
                  actorLink(actor),
                  badge(releasing ? { slug: "releasing", tone: "warn" } : { slug: "booked", tone: "good" }),
                  size(resources),
                  time(metadata?.createTime),
                ]}
              </Table>
            )}
          </>
        )}
      </Loaded>
    </Section>
  );
}
