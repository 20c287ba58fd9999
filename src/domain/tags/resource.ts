import { isChangeOf } from "../../ledger/codec.js";
import { type Key, keyOf, metadataOf, pathOf, present } from "../../model/refs.js";
import { ACTORS } from "../actors/tables.js";
import { command } from "../ledger.js";
import { objectKey } from "../objects.js";
import type { Resource, Step } from "../resource.js";
import { TEMPLATES } from "../templates/tables.js";
import { lacksGolden, tendGolden } from "./golden.js";
import { TAGS } from "./tables.js";

export const TAG_RESOURCE: Resource = {
  tables: [TAGS],
  stepAfter: (change) =>
    isChangeOf(ACTORS, change) && change.record.status?.buildsGolden
      ? goldenStep(keyOf(present(change.record.actorTemplate)))
      : undefined,
  steps: (view) =>
    view
      .all(TEMPLATES)
      .filter((template) => lacksGolden(view, template))
      .map((template) => goldenStep(objectKey(template))),
  audit(view, audit) {
    for (const tag of view.all(TAGS)) {
      const template = present(tag.status?.actorTemplate);
      if (view.get(TEMPLATES, keyOf(template))?.metadata?.uid !== tag.status?.actorTemplateUid)
        audit.flag(`tag ${pathOf(metadataOf(tag))}`, `its template ${pathOf(template)} does not exist`);
    }
    return undefined;
  },
};

function goldenStep(template: Key): Step {
  return {
    subject: `${template.scope}/${template.name}`,
    ...command("tend golden snapshot", [], (ledger) => tendGolden(ledger, template)),
  };
}
