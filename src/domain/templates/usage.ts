import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import type { Usage } from "../../../gen/berth/store/v1/store_pb.js";
import { metadataOf, present } from "../../model/refs.js";
import type { Ledger } from "../ledger.js";
import { USAGE, usageKey } from "./tables.js";

/** Counts an actor in or out of the users of its template. */
export function countUse(ledger: Ledger, actor: Actor, change: 1 | -1): void {
  const { atespace } = metadataOf(actor);
  const template = present(actor.actorTemplate);
  const actors = (ledger.get(USAGE, usageKey(template, atespace))?.actors ?? 0) + change;
  const usage: Usage = { $typeName: "berth.store.v1.Usage", atespace, template, actors };
  if (actors > 0) ledger.put(USAGE, usage);
  else ledger.remove(USAGE, usage);
}
