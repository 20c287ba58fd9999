import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import type { ObjectRef } from "../../../gen/ateapi/common_pb.js";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import { keyOf, refTo } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { actorSize, toResources } from "../../model/size.js";
import { obstacleToSwap } from "../../model/template-swap.js";
import type { Ledger } from "../ledger.js";
import { save } from "../objects.js";
import { TEMPLATES } from "../templates/tables.js";
import { templateOf } from "../templates/templates.js";
import { countUse } from "../templates/usage.js";
import { operationOf } from "./operations.js";
import { announce, withStatus } from "./status.js";
import { ACTORS, OPERATIONS } from "./tables.js";

// Giving an actor another template.

/** Returns the actor, and leaves saving it to the caller. */
export function withTemplate(ledger: Ledger, actor: Actor, to: ActorTemplate): Actor {
  checkSwap(ledger, actor, to);
  const swapped = withNamedResourcesOf(to, { ...actor, actorTemplate: refTo(to) });
  countUse(ledger, actor, -1);
  countUse(ledger, swapped, 1);
  announce(ledger, "actor updated", swapped);
  return swapped;
}

/** For an actor whose suspend has just begun or ended. It gets the template before a request can wake it. */
export function swapWhenSuspended(ledger: Ledger, actor: Actor, nextTemplate: ObjectRef): Actor {
  const to = templateOf(ledger, { actorTemplate: nextTemplate });
  const operation = operationOf(ledger, actor);
  if (!operation) return save(ledger, ACTORS, withTemplate(ledger, actor, to));
  checkSwap(ledger, actor, to);
  ledger.put(OPERATIONS, { ...operation, nextTemplate });
  return actor;
}

/** For an actor whose suspend is ending. It keeps its template if the next one has been deleted meanwhile. */
export function withNextTemplate(ledger: Ledger, actor: Actor): Actor {
  const next = operationOf(ledger, actor)?.nextTemplate;
  const to = next && ledger.get(TEMPLATES, keyOf(next));
  return to && !obstacleToSwap(actor, templateOf(ledger, actor), to)
    ? withTemplate(ledger, actor, to)
    : actor;
}

function checkSwap(ledger: Ledger, actor: Actor, to: ActorTemplate): void {
  const obstacle = obstacleToSwap(actor, templateOf(ledger, actor), to);
  if (obstacle) throw new Refusal("TEMPLATE_INCOMPATIBLE", obstacle);
}

/** A resized actor keeps its cpu and memory, which are all that a resize can change. */
function withNamedResourcesOf({ resources }: ActorTemplate, actor: Actor): Actor {
  const desired = actor.status?.desiredResources;
  if (!desired) return actor;
  const { cpu, memory } = actorSize(desired);
  return withStatus(actor, { desiredResources: toResources({ ...actorSize(resources), cpu, memory }) });
}
