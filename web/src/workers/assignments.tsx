import type { VNode } from "preact";
import { PAGE_ROWS, survey } from "../data/api.js";
import { usePoll } from "../data/live.js";
import { countText } from "../format.js";
import { Pager } from "../parts/pager.js";
import { Empty, Loaded, Section } from "../parts/section.js";
import { Table } from "../parts/table.js";
import { badge, link, size, time } from "../parts/values.js";
import { objectHref } from "../route.js";

export function Assignments({ name, page = "" }: { name: string; page?: string }): VNode {
  const live = usePoll(page, (options) =>
    survey.findAssignments({ worker: { name }, options: { pageSize: PAGE_ROWS, pageToken: page } }, options),
  );
  return (
    <Section title="Actors">
      <Loaded live={live}>
        {({ assignments, nextPageToken, totalAssignments }) =>
          totalAssignments === 0 ? (
            <Empty>No actor is placed here.</Empty>
          ) : (
            <>
              <Pager
                summary={`${assignments.length} of ${countText(totalAssignments, "actor")}`}
                page={page}
                next={nextPageToken}
                hrefOf={(token) => objectHref("workers", { name }, { page: token })}
              />
              <Table
                label="Actors"
                columns={["Actor", "Booking", "Size", "Placed"]}
                rows={assignments}
                keyOf={(row) => row.actorUid + row.sandboxId}
              >
                {({ actor, releasing, resources, metadata }) => [
                  link("actors", actor),
                  badge(releasing ? { slug: "releasing", tone: "warn" } : { slug: "booked", tone: "good" }),
                  size(resources),
                  time(metadata?.createTime),
                ]}
              </Table>
            </>
          )
        }
      </Loaded>
    </Section>
  );
}
