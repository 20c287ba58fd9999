import { z } from "zod";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import { actorSpec } from "../../api/validation/actor.js";
import { poolSpec } from "../../api/validation/capacity.js";
import { atespaceSpec, scopedRef } from "../../api/validation/common.js";
import { egressRules, secretSpec } from "../../api/validation/egress.js";
import { quotaSpec } from "../../api/validation/quota.js";
import { tagSpec } from "../../api/validation/tag.js";
import { templateSpec } from "../../api/validation/template.js";
import { validator } from "../../api/validation/validator.js";
import { workerSpec } from "../../api/validation/worker.js";
import { type ResourceName, unitAdvice } from "../../model/quantity.js";
import { Refusal, type Violation } from "../../model/refusal.js";
import type { ManifestKind, Resource } from "../kinds/kind.js";
import type { Complain } from "./decode.js";

/** The server's own rules. The server's `--sandbox-classes` are not known here, so every class passes. */
const RULES: Readonly<Record<string, z.ZodType>> = {
  worker: workerSpec,
  template: templateSpec([]),
  actor: actorSpec,
  warmpool: poolSpec,
  tag: tagSpec,
  secret: secretSpec,
  atespace: atespaceSpec,
  quota: quotaSpec,
  egresspolicy: z.object({ metadata: scopedRef, rules: egressRules }),
};

/** What the server would refuse in an object, found without creating the objects that come before it. */
export function violationsIn(kind: ManifestKind, object: Resource): readonly Violation[] {
  try {
    validator({ input: kind.schema }, RULES[kind.name] ?? z.unknown())(object);
    return [];
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return (error.details.violations ?? []).map(withAdvice);
  }
}

/** Complains of the amounts that the server accepts, but that nobody means. */
export function checkUnits(template: ActorTemplate, complain: Complain): void {
  const diskAdvice = unitAdvice("memory", template.diskLimit);
  if (diskAdvice) complain(["diskLimit"], diskAdvice);
  const owners = [
    { path: [], resources: template.resources },
    ...template.containers.map(({ resources }, index) => ({ path: ["containers", index], resources })),
  ];
  for (const { path, resources } of owners) {
    for (const [index, { name, quantity }] of resources?.limits.entries() ?? []) {
      const advice = unitAdvice(name as ResourceName, quantity);
      if (advice) complain([...path, "resources", "limits", index, "quantity"], advice);
    }
  }
}

/** Later revisions of Substrate have no `sandbox_config`, so their users cannot know what it holds. */
function withAdvice({ field, description }: Violation): Violation {
  const advice =
    field === "sandbox_config" ? ": write sandboxConfig: {sandboxClass: gvisor}, or another class" : "";
  return { field, description: description + advice };
}
