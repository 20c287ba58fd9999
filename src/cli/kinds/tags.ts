import { type Tag, TagSchema, TagScope } from "../../../gen/ateapi/tag_pb.js";
import { listPages } from "../../client/pages.js";
import { enumText, orNone } from "../output/cells.js";
import { snapshotText, templateText } from "./actors.js";
import type { Kind } from "./kind.js";

export const tags: Kind<Tag> = {
  name: "tag",
  plural: "tags",
  scoped: true,
  schema: TagSchema,
  listKey: "tags",
  columns: [
    { title: "SCOPE", cell: ({ scope }) => enumText(TagScope, scope) },
    { title: "ACTOR", cell: ({ sourceActor }) => orNone(sourceActor?.name) },
    {
      title: "TEMPLATE",
      cell: ({ metadata, status }) => templateText({ metadata, actorTemplate: status?.actorTemplate }),
    },
    { title: "SNAPSHOT", cell: ({ status }) => snapshotText(status?.snapshot) },
  ],
  get: ({ control }, tag) => control.getTag({ tag }),
  async *list({ control }, atespace) {
    for await (const page of listPages(control.listTags, { atespace })) yield page.tags;
  },
  create: ({ control }, tag) => control.createTag({ tag }),
  delete: ({ control }, tag) => control.deleteTag({ tag }),
};
