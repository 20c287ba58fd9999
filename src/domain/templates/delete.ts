import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import { metadataOf, pathOf, present, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import type { Ledger } from "../ledger.js";
import { findGuarded, type Guard } from "../objects.js";
import { dropGolden } from "../tags/golden.js";
import { TAGS } from "../tags/tables.js";
import { POOLS } from "../warm-pools/tables.js";
import { TEMPLATES, USAGE } from "./tables.js";

export function deleteTemplate(ledger: Ledger, ref: Ref, guard: Guard | undefined): ActorTemplate {
  const template = findGuarded(ledger, TEMPLATES, ref, guard);
  dropGolden(ledger, template);
  const users = usersOf(ledger, template);
  // It does not say how many or whose, since some may be other tenants'.
  if (users) {
    throw new Refusal(
      "TEMPLATE_IN_USE",
      `template ${pathOf(ref)} is still used by ${users}; delete them or move them to another template first`,
    );
  }
  ledger.remove(TEMPLATES, template);
  return template;
}

function usersOf(ledger: Ledger, template: ActorTemplate): string | undefined {
  const path = pathOf(metadataOf(template));
  if (ledger.all(POOLS).some(({ actorTemplate }) => pathOf(present(actorTemplate)) === path))
    return "warm pools";
  if (ledger.count(USAGE, path) > 0) return "actors";
  return ledger.all(TAGS).some(({ status }) => status?.actorTemplateUid === metadataOf(template).uid)
    ? "tags"
    : undefined;
}
