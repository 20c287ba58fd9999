import {
  type ActorTemplate,
  ActorTemplateSchema,
  GoldenSnapshotMode,
} from "../../../gen/ateapi/template_pb.js";
import { listPages } from "../../client/pages.js";
import { templateClass } from "../../model/sandbox-class.js";
import { labelsText, orNone, quantityText, sizeText } from "../output/cells.js";
import { tolerationsText } from "../taints.js";
import type { Kind } from "./kind.js";

export const templates: Kind<ActorTemplate> = {
  name: "template",
  plural: "templates",
  scoped: true,
  schema: ActorTemplateSchema,
  listKey: "actorTemplates",
  columns: [
    { title: "CLASS", cell: templateClass },
    { title: "CPU", cell: ({ resources }) => quantityText(resources, "cpu") },
    { title: "MEMORY", cell: ({ resources }) => quantityText(resources, "memory") },
    {
      title: "IMAGES",
      wide: true,
      cell: ({ containers }) => orNone(containers.flatMap(({ image }) => image || []).join(",")),
    },
    { title: "SELECTOR", wide: true, cell: ({ workerSelector }) => labelsText(workerSelector?.matchLabels) },
    { title: "TOLERATIONS", wide: true, cell: ({ tolerations }) => tolerationsText(tolerations) },
    { title: "RESOURCES", wide: true, cell: ({ resources }) => sizeText(resources) },
    { title: "DISK", wide: true, cell: ({ diskLimit }) => orNone(diskLimit) },
    { title: "GOLDEN", wide: true, cell: goldenText },
  ],
  get: ({ control }, actorTemplate) => control.getActorTemplate({ actorTemplate }),
  async *list({ control }, atespace) {
    for await (const page of listPages(control.listActorTemplates, { atespace })) yield page.actorTemplates;
  },
  create: ({ control }, actorTemplate) => control.createActorTemplate({ actorTemplate }),
  delete: ({ control }, actorTemplate) => control.deleteActorTemplate({ actorTemplate }),
  classOf: templateClass,
};

function goldenText({ snapshotConfig, status }: ActorTemplate): string {
  if (snapshotConfig?.goldenSnapshotConfig?.mode !== GoldenSnapshotMode.ENABLED) return orNone("");
  const { goldenTag, errorMessage = "" } = status?.goldenSnapshotStatus ?? {};
  return goldenTag ? "ready" : errorMessage || "pending";
}
