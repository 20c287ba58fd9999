import type { VNode } from "preact";
import { SnapshotFidelity } from "../../gen/ateapi/common_pb.js";
import { TagScope } from "../../gen/ateapi/tag_pb.js";
import { control } from "./data/api.js";
import { titleText } from "./format.js";
import { ScopedList } from "./parts/scoped-list.js";
import { link, refText, time } from "./parts/values.js";
import type { Query } from "./route.js";

export function TagsView({ query }: { query: Query }): VNode {
  return (
    <ScopedList
      list="tags"
      noun="tag"
      query={query}
      command="berth create tag NAME --actor NAME"
      columns={["Tag", "Usable in", "Holds", "Taken of", "Template", "Created"]}
      ask={async (request, options) => {
        const { tags, nextPageToken } = await control.listTags(request, options);
        return { rows: tags, next: nextPageToken };
      }}
    >
      {({ metadata, scope, sourceActor, status }) => [
        refText(metadata),
        scope === TagScope.PUBLISHED ? "Every atespace" : "Its atespace",
        status?.snapshot && titleText(SnapshotFidelity[status.snapshot.fidelity]),
        link("actors", sourceActor),
        link("templates", status?.actorTemplate),
        time(metadata?.createTime),
      ]}
    </ScopedList>
  );
}
