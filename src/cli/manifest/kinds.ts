import { actors } from "../kinds/actors.js";
import { atespaces } from "../kinds/atespaces.js";
import { egressPolicies } from "../kinds/egress-policies.js";
import type { ManifestKind } from "../kinds/kind.js";
import { quotas } from "../kinds/quotas.js";
import { secrets } from "../kinds/secrets.js";
import { tags } from "../kinds/tags.js";
import { templates } from "../kinds/templates.js";
import { warmPools } from "../kinds/warm-pools.js";
import { workers } from "../kinds/workers.js";
import { oneOf } from "../usage.js";
import type { Complain } from "./decode.js";
import { isMapping, valueAt } from "./documents.js";

// Which kind of object a document holds.

/** In the order in which they are created. Pools are last, so that their members take no quota from named actors. */
export const MANIFEST_KINDS: readonly ManifestKind[] = [
  atespaces,
  quotas,
  workers,
  secrets,
  templates,
  actors,
  egressPolicies,
  tags,
  warmPools,
];

/** `berth get` prints no `kind`, so an exported object is known by a key that only its kind has. */
const DISTINCTIVE_KEYS: readonly [string, ManifestKind][] = [
  ["sandboxConfig", templates],
  ["workerPool", workers],
  ["sourceActor", tags],
  ["hostnames", secrets],
  ["size", warmPools],
];

/** Undefined after a complaint. `listed` is the kind of the List response that holds the document, if one does. */
export function kindOf(
  written: unknown,
  listed: ManifestKind | undefined,
  complain: Complain,
): ManifestKind | undefined {
  const stated = valueAt(written, "kind");
  const kind =
    stated === undefined
      ? (listed ?? kindByShape(written))
      : MANIFEST_KINDS.find((each) => isNameOf(each, stated));
  const choices = oneOf(MANIFEST_KINDS.map(({ schema }) => schema.name));
  if (!kind) complain(["kind"], `${stated === undefined ? "is required: write" : "must be"} ${choices}`);
  return kind;
}

/** `ActorTemplate` as the API has it, or `template` as commands do, in any case. */
export function isNameOf({ name, schema }: ManifestKind, stated: unknown): boolean {
  return typeof stated === "string" && [name, schema.name.toLowerCase()].includes(stated.toLowerCase());
}

function kindByShape(written: unknown): ManifestKind | undefined {
  const told = DISTINCTIVE_KEYS.find(([key]) => valueAt(written, key) !== undefined);
  if (told) return told[1];
  if (!isMapping(written) || !valueAt(valueAt(written, "metadata"), "uid")) return undefined;
  const status = valueAt(written, "status");
  if (!status) return written.size === 1 ? atespaces : undefined;
  // A pool of size 0 is printed without its size.
  if (valueAt(written, "actorTemplate")) return valueAt(status, "state") ? actors : warmPools;
  return valueAt(status, "used") ? quotas : undefined;
}
