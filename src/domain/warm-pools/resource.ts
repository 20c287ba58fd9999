import { ActorState } from "../../../gen/ateapi/actor_pb.js";
import { isChangeOf } from "../../ledger/codec.js";
import { stateOf } from "../../model/actor.js";
import { type Key, keyOf, metadataOf, pathOf, present } from "../../model/refs.js";
import { actorPath } from "../audit.js";
import { command } from "../ledger.js";
import { objectKey } from "../objects.js";
import type { Resource, Step } from "../resource.js";
import { TEMPLATES } from "../templates/tables.js";
import { memberFor } from "./membership.js";
import { CLAIMS, MEMBERS, POOLS } from "./tables.js";
import { tendPool } from "./upkeep.js";

export const WARM_POOL_RESOURCE: Resource = {
  tables: [POOLS, MEMBERS, CLAIMS],
  stepAfter(change) {
    if (isChangeOf(MEMBERS, change))
      return poolStep({ scope: present(change.record.actor).atespace, name: change.record.pool });
    return change.table === POOLS ? poolStep(change.key) : undefined;
  },
  steps: (view) => view.all(POOLS).map((pool) => poolStep(objectKey(pool))),
  audit(view, audit) {
    for (const pool of view.all(POOLS)) {
      const template = present(pool.actorTemplate);
      if (!view.get(TEMPLATES, keyOf(template)))
        audit.flag(
          `warm pool ${pathOf(metadataOf(pool))}`,
          `its template ${pathOf(template)} does not exist`,
        );
    }
    const tickOff = audit.expectActors(view.all(MEMBERS), (member) => [
      `actor ${actorPath(member)}`,
      `is listed by warm pool ${member.pool}, but is no member`,
    ]);
    return (actor, flag) => {
      const member = memberFor(actor);
      if (!member) return;
      const listed = view.get(MEMBERS, MEMBERS.keyOf(member));
      if (!tickOff(listed) || listed?.state !== member.state || listed.worker !== member.worker)
        flag(`is not as its warm pool ${member.pool} has it`);
      if (
        !view.get(POOLS, { scope: metadataOf(actor).atespace, name: member.pool }) &&
        stateOf(actor) !== ActorState.DELETING
      )
        flag(`its warm pool ${member.pool} does not exist`);
    };
  },
};

function poolStep(key: Key): Step {
  return {
    subject: `${key.scope}/${key.name}`,
    ...command("tend warm pool", [], (ledger) => tendPool(ledger, key)),
  };
}
