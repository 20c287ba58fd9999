import { create } from "@bufbuild/protobuf";
import { type Actor, ActorState, type ActorStatus, ActorStatusSchema } from "../../../gen/ateapi/actor_pb.js";
import { stateOf } from "../../model/actor.js";
import { withCondition } from "../../model/conditions.js";
import { copyWith } from "../../model/copy.js";
import { sameLabels } from "../../model/labels.js";
import { metadataOf, pathOf, present } from "../../model/refs.js";
import { invalid } from "../../model/refusal.js";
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
import { announce, notReady, wrongState } from "./status.js";
import { ACTORS } from "./tables.js";
import { withTemplate } from "./template-swap.js";

/** `origin` is for an actor that the server makes itself: a pool's, a fork, or the builder of a golden snapshot. */
export function createActor(
  ledger: Ledger,
  spec: Actor,
  origin?: Partial<Omit<ActorStatus, "$typeName">>,
): Actor {
  requireAtespace(ledger, metadataOf(spec).atespace);
  const tagged = sourceTagOf(ledger, spec)?.status;
  const conditions = withCondition([], notReady("Suspended"), ledger.time);
  const status = copyWith(create(ActorStatusSchema, origin), { state: ActorState.SUSPENDED, conditions });
  const blank = copyWith(spec, { actorTemplate: tagged?.actorTemplate ?? spec.actorTemplate, status });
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
  const selected = { ...actor, workerSelector: spec.workerSelector };
  const to = templateOf(ledger, spec);
  if (to !== templateOf(ledger, actor)) {
    if (stateOf(actor) !== ActorState.SUSPENDED) throw wrongState(actor, "change its template");
    return requeue(ledger, save(ledger, ACTORS, withTemplate(ledger, selected, to)));
  }
  if (sameLabels(actor.workerSelector?.matchLabels ?? {}, spec.workerSelector?.matchLabels ?? {}))
    return actor;
  announce(ledger, "actor updated", selected);
  return requeue(ledger, save(ledger, ACTORS, selected));
}
