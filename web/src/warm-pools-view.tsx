import type { VNode } from "preact";
import { ConditionStatus } from "../../gen/ateapi/common_pb.js";
import { warmPools } from "./data/api.js";
import { numberText } from "./format.js";
import { ScopedList } from "./parts/scoped-list.js";
import { badge, link, message, refText } from "./parts/values.js";
import type { Query } from "./route.js";
import { reasonText } from "./words.js";

export function WarmPoolsView({ query }: { query: Query }): VNode {
  return (
    <ScopedList
      list="warm-pools"
      noun="warm pool"
      query={query}
      command="berth create warmpool NAME --template NAME --size 2"
      columns={["Warm pool", "State", "Ready", "Starting", "Outdated", "Template", "Message"]}
      ask={async (request, options) => {
        const page = await warmPools.listWarmPools(request, options);
        return { rows: page.warmPools, next: page.nextPageToken };
      }}
    >
      {({ metadata, actorTemplate, size, status }) => {
        const filled = status?.conditions.find(({ type }) => type === "Filled");
        return [
          refText(metadata),
          filled &&
            badge({
              slug: reasonText(filled.reason),
              tone: filled.status === ConditionStatus.TRUE ? "good" : "warn",
            }),
          `${numberText(status?.ready ?? 0)} of ${numberText(size)}`,
          status?.starting,
          status?.outdated,
          link("templates", actorTemplate),
          message(filled?.message),
        ];
      }}
    </ScopedList>
  );
}
