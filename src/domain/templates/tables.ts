import { ActorTemplateSchema } from "../../../gen/ateapi/template_pb.js";
import { UsageSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { memoryTable } from "../../ledger/table.js";
import { type Key, pathOf, present, type Ref } from "../../model/refs.js";
import { objectKey, objectTable } from "../objects.js";

export const TEMPLATES = {
  ...objectTable("template", memoryTable("templates", ActorTemplateSchema, objectKey)),
  private: true,
};

/** How many actors of each atespace use each template. */
export const USAGE = memoryTable("usage", UsageSchema, ({ template, atespace }) =>
  usageKey(present(template), atespace),
);

export function usageKey(template: Ref, atespace: string): Key {
  return { scope: pathOf(template), name: atespace };
}
