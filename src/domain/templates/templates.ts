import { clone, create } from "@bufbuild/protobuf";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import {
  type ActorTemplate,
  ActorTemplateSchema,
  SnapshotConfigSchema,
} from "../../../gen/ateapi/template_pb.js";
import { keyOf, metadataOf, pathOf, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { requireAtespace } from "../atespaces/atespaces.js";
import type { Ledger } from "../ledger.js";
import { insert } from "../objects.js";
import { TEMPLATES } from "./tables.js";

const PROBE_TIMEOUT_SECONDS_DEFAULT = 30;

export function createTemplate(ledger: Ledger, spec: ActorTemplate): ActorTemplate {
  requireAtespace(ledger, metadataOf(spec).atespace);
  return insert(ledger, TEMPLATES, { ...withDefaults(spec), status: undefined });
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
