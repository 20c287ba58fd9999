import { create, equals } from "@bufbuild/protobuf";
import { type Actor, ActorState, type ActorStatus, ActorStatusSchema } from "../../../gen/ateapi/actor_pb.js";
import { type ActorTemplate, VolumeSchema } from "../../../gen/ateapi/template_pb.js";
import { stateOf } from "../../model/actor.js";
import { withCondition } from "../../model/conditions.js";
import { sameLabels } from "../../model/labels.js";
import { metadataOf, pathOf, present } from "../../model/refs.js";
import { invalid, Refusal } from "../../model/refusal.js";
import { templateClass } from "../../model/sandbox-class.js";
import { actorSize, toResources } from "../../model/size.js";
import { requireAtespace } from "../atespaces/atespaces.js";
import type { Ledger } from "../ledger.js";
import { restartTtl } from "../lifetimes/timers.js";
import { findGuarded, insert, save } from "../objects.js";
import { requeue } from "../queue/queue.js";
import { tooManyActors } from "../quotas/limits.js";
import { startFrom } from "../snapshots/sharing.js";
import { sourceTagOf } from "../tags/tags.js";
import { templateOf } from "../templates/templates.js";
import { countUse } from "../templates/usage.js";
import { announce, notReady, withStatus, wrongState } from "./status.js";
import { ACTORS } from "./tables.js";

/** `origin` is for an actor that the server makes itself: a pool's, a fork, or the builder of a golden snapshot. */
export function createActor(
  ledger: Ledger,
  spec: Actor,
  origin?: Partial<Omit<ActorStatus, "$typeName">>,
): Actor {
  requireAtespace(ledger, metadataOf(spec).atespace);
  const tagged = sourceTagOf(ledger, spec)?.status;
  const conditions = withCondition([], notReady("Suspended"), ledger.time);
  const status = create(ActorStatusSchema, { ...origin, state: ActorState.SUSPENDED, conditions });
  const blank = { ...spec, actorTemplate: tagged?.actorTemplate ?? spec.actorTemplate, status };
  templateOf(ledger, blank);
  const seeded = tagged ? startFrom(ledger, blank, present(tagged.snapshot)) : blank;
  const actor = insert(ledger, ACTORS, restartTtl(ledger, seeded));
  const overQuota = tooManyActors(ledger, metadataOf(spec).atespace);
  if (overQuota) throw overQuota;
  countUse(ledger, actor, 1);
  announce(ledger, "actor created", actor);
  return actor;
}

export function updateActor(ledger: Ledger, spec: Actor): Actor {
  const ref = metadataOf(spec);
  const actor = findGuarded(ledger, ACTORS, ref, ref);
  if (spec.sourceTag && pathOf(spec.sourceTag) !== (actor.sourceTag && pathOf(actor.sourceTag)))
    throw invalid([
      { field: "actor.source_tag", description: "cannot change; create another actor from that tag" },
    ]);
  let updated: Actor = { ...actor, actorTemplate: spec.actorTemplate, workerSelector: spec.workerSelector };
  const [from, to] = [templateOf(ledger, actor), templateOf(ledger, updated)];
  if (from !== to) {
    if (stateOf(actor) !== ActorState.SUSPENDED) throw wrongState(actor, "change its template");
    checkSwap(from, to);
    updated = withNamedResourcesOf(to, updated);
    countUse(ledger, actor, -1);
    countUse(ledger, updated, 1);
  } else if (sameLabels(actor.workerSelector?.matchLabels ?? {}, spec.workerSelector?.matchLabels ?? {})) {
    return actor;
  }
  announce(ledger, "actor updated", updated);
  return requeue(ledger, save(ledger, ACTORS, updated));
}

/** An actor's snapshots must still fit it under its new template. */
function checkSwap(from: ActorTemplate, to: ActorTemplate): void {
  const sameVolumes =
    from.volumes.length === to.volumes.length &&
    from.volumes.every((volume) => to.volumes.some((other) => equals(VolumeSchema, volume, other)));
  const sameClass = templateClass(from) === templateClass(to);
  if (sameClass && sameVolumes) return;
  const difference = sameClass
    ? "has other volumes"
    : `is of class ${templateClass(to)}, not ${templateClass(from)}`;
  throw new Refusal(
    "TEMPLATE_INCOMPATIBLE",
    `template ${pathOf(metadataOf(to))} ${difference}; choose one with the class and volumes of ${pathOf(metadataOf(from))}`,
  );
}

/** A resized actor keeps its cpu and memory, which are all that a resize can change. */
function withNamedResourcesOf({ resources }: ActorTemplate, actor: Actor): Actor {
  const desired = actor.status?.desiredResources;
  if (!desired) return actor;
  const { cpu, memory } = actorSize(desired);
  return withStatus(actor, { desiredResources: toResources({ ...actorSize(resources), cpu, memory }) });
}
