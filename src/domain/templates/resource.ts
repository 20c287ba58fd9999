import { keyOf, metadataOf, pathOf, present, type Ref, unscoped } from "../../model/refs.js";
import { ATESPACES } from "../atespaces/tables.js";
import type { Resource } from "../resource.js";
import { TEMPLATES, USAGE } from "./tables.js";

export const TEMPLATE_RESOURCE: Resource = {
  tables: [TEMPLATES, USAGE],
  audit(view, audit) {
    for (const metadata of view.all(TEMPLATES).map(metadataOf))
      if (!view.get(ATESPACES, unscoped(metadata.atespace)))
        audit.flag(`template ${pathOf(metadata)}`, "its atespace does not exist");

    /** Actors on record less actors seen, for each template and atespace. */
    const excess = new Map<string, number>();
    const count = (template: Ref, atespace: string, actors: number): void => {
      const subject = `template ${pathOf(template)} in atespace ${atespace}`;
      excess.set(subject, (excess.get(subject) ?? 0) + actors);
    };
    for (const { template, atespace, actors } of view.all(USAGE)) count(present(template), atespace, actors);
    audit.atEnd(() => {
      for (const [subject, actors] of excess)
        if (actors !== 0) audit.flag(subject, `its count of actors is off by ${actors}`);
    });
    return (actor, flag) => {
      const template = present(actor.actorTemplate);
      if (!view.get(TEMPLATES, keyOf(template))) flag(`its template ${pathOf(template)} does not exist`);
      count(template, metadataOf(actor).atespace, -1);
    };
  },
};
