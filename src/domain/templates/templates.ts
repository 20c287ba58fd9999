import { clone, create } from "@bufbuild/protobuf";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import {
  type ActorTemplate,
  ActorTemplateSchema,
  SnapshotConfigSchema,
} from "../../../gen/ateapi/template_pb.js";
import { keyOf, metadataOf, pathOf, present, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { requireAtespace } from "../atespaces/atespaces.js";
import type { Ledger } from "../ledger.js";
import { findGuarded, type Guard, insert } from "../objects.js";
import { POOLS } from "../warm-pools/tables.js";
import { TEMPLATES, USAGE } from "./tables.js";

const PROBE_TIMEOUT_SECONDS_DEFAULT = 30;

export function createTemplate(ledger: Ledger, spec: ActorTemplate): ActorTemplate {
  requireAtespace(ledger, metadataOf(spec).atespace);
  return insert(ledger, TEMPLATES, { ...withDefaults(spec), status: undefined });
}

export function deleteTemplate(ledger: Ledger, ref: Ref, guard: Guard | undefined): ActorTemplate {
  const template = findGuarded(ledger, TEMPLATES, ref, guard);
  // Not said how many or whose: some may be other tenants'.
  const pooled = ledger
    .all(POOLS)
    .some(({ actorTemplate }) => pathOf(present(actorTemplate)) === pathOf(ref));
  if (pooled || ledger.count(USAGE, pathOf(ref)) > 0) {
    throw new Refusal(
      "TEMPLATE_IN_USE",
      `template ${pathOf(ref)} is still used by ${pooled ? "warm pools" : "actors"}; delete them or move them to another template first`,
    );
  }
  ledger.remove(TEMPLATES, template);
  return template;
}

export function templateOf(ledger: Ledger, user: Pick<Actor, "actorTemplate">): ActorTemplate {
  const ref = present(user.actorTemplate);
  const template = ledger.get(TEMPLATES, keyOf(ref));
  if (!template)
    throw new Refusal("TEMPLATE_MISSING", `template ${pathOf(ref)} does not exist; create it first`);
  return template;
}

function withDefaults(spec: ActorTemplate): ActorTemplate {
  const template = clone(ActorTemplateSchema, spec);
  template.snapshotConfig ??= create(SnapshotConfigSchema);
  template.snapshotConfig.preferredFidelity ||= SnapshotFidelity.MEMORY;
  for (const { wakeupProbe } of template.containers) {
    if (!wakeupProbe?.httpGet) continue;
    wakeupProbe.httpGet.path ||= "/";
    wakeupProbe.timeoutSeconds ||= PROBE_TIMEOUT_SECONDS_DEFAULT;
  }
  return template;
}
