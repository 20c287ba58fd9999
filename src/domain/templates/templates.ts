import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import { templateWithDefaults } from "../../model/defaults.js";
import { keyOf, metadataOf, pathOf, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { requireAtespace } from "../atespaces/atespaces.js";
import type { Ledger } from "../ledger.js";
import { insert } from "../objects.js";
import { TEMPLATES } from "./tables.js";

export function createTemplate(ledger: Ledger, spec: ActorTemplate): ActorTemplate {
  requireAtespace(ledger, metadataOf(spec).atespace);
  return insert(ledger, TEMPLATES, { ...templateWithDefaults(spec), status: undefined });
}

export function templateOf(ledger: Ledger, user: Pick<Actor, "actorTemplate">): ActorTemplate {
  const ref = present(user.actorTemplate);
  const template = ledger.get(TEMPLATES, keyOf(ref));
  if (!template)
    throw new Refusal("TEMPLATE_MISSING", `template ${pathOf(ref)} does not exist; create it first`);
  return template;
}
