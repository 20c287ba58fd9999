import { goldenName } from "../../model/names.js";
import { actors } from "../kinds/actors.js";
import type { ManifestKind } from "../kinds/kind.js";
import { tags } from "../kinds/tags.js";
import { valueAt } from "./documents.js";
import { mapping } from "./revisions.js";

// What the status of an exported object means for applying it.

/** Why the object is the server's own to make, if it is. */
export function madeByServer(kind: ManifestKind, written: unknown): string | undefined {
  const status = valueAt(written, "status");
  if (kind === actors && valueAt(status, "warmPool") && !valueAt(status, "claimId"))
    return "it is a member of a warm pool";
  if (kind === actors && valueAt(status, "buildsGolden") === "true") return "it builds a golden snapshot";
  const templateUid = valueAt(status, "actorTemplateUid");
  const name = valueAt(valueAt(written, "metadata"), "name");
  if (kind === tags && typeof templateUid === "string" && name === goldenName(templateUid))
    return "it is a golden snapshot";
  return undefined;
}

/** An actor's own egress policy is printed in its status. Without it, a copy could reach all that its template allows. */
export function exportedPolicy(written: unknown): Map<string, unknown> | undefined {
  const policy = valueAt(valueAt(written, "status"), "egressPolicy");
  if (policy === undefined) return undefined;
  return mapping({ metadata: valueAt(written, "metadata"), rules: valueAt(policy, "rules") ?? [] });
}
