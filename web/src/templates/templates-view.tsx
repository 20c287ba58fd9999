import type { VNode } from "preact";
import { templateClass } from "../../../src/model/sandbox-class.js";
import { control } from "../data/api.js";
import { ScopedList } from "../parts/scoped-list.js";
import { chips, link, size, time } from "../parts/values.js";
import type { Query } from "../route.js";

export function TemplatesView({ query }: { query: Query }): VNode {
  return (
    <ScopedList
      list="templates"
      noun="template"
      query={query}
      command="berth create template NAME --sandbox-class gvisor --image IMAGE"
      columns={["Template", "Class", "Images", "Size", "Created"]}
      ask={async (request, options) => {
        const { actorTemplates, nextPageToken } = await control.listActorTemplates(request, options);
        return { rows: actorTemplates, next: nextPageToken };
      }}
    >
      {(template) => [
        link("templates", template.metadata),
        templateClass(template),
        chips(template.containers.map(({ image }) => image).filter(Boolean)),
        size(template.resources),
        time(template.metadata?.createTime),
      ]}
    </ScopedList>
  );
}
