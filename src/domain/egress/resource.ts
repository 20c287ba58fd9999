import { metadataOf, pathOf, unscoped } from "../../model/refs.js";
import { ATESPACES } from "../atespaces/tables.js";
import type { Resource } from "../resource.js";
import { assignmentKeyOf } from "../workers/assignments.js";
import { ASSIGNMENTS } from "../workers/tables.js";
import { SECRETS } from "./tables.js";

/** A policy is a field of its actor and of that actor's assignment, so only secrets have a table. */
export const EGRESS_RESOURCE: Resource = {
  tables: [SECRETS],
  audit(view, audit) {
    for (const ref of view.all(SECRETS).map(metadataOf))
      if (!view.get(ATESPACES, unscoped(ref.atespace)))
        audit.flag(`secret ${pathOf(ref)}`, "its atespace does not exist");
    return (actor, flag) => {
      const key = assignmentKeyOf(actor);
      const assignment = key && view.get(ASSIGNMENTS, key);
      const [own, sent] = [actor.status?.egressPolicy?.metadata, assignment?.egressPolicy?.metadata];
      if (assignment && (own?.uid !== sent?.uid || own?.version !== sent?.version))
        flag("has another egress policy than its worker was sent");
    };
  },
};
