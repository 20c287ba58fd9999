import { type Change, isChangeOf } from "../../ledger/codec.js";
import type { View } from "../../ledger/memory.js";
import { NOTHING, plus, sameSize, type Size } from "../../model/size.js";
import { WAITERS } from "../queue/tables.js";
import { bookedBy } from "../usage/tables.js";
import { ASSIGNMENTS } from "../workers/tables.js";
import { hasQuota } from "./limits.js";
import { QUOTAS } from "./tables.js";

/** The atespaces that a command may have given more quota, each with the most that it freed, or undefined if that is not known. */
export function quotaGains(view: View, changes: readonly Change[]): Map<string, Size | undefined> {
  const gains = new Map<string, Size | undefined>();
  for (const change of changes) {
    if (change.table === QUOTAS) gains.set(change.key.name, undefined);
    if (isChangeOf(WAITERS, change) && change.record.evacuee && hasQuota(view, change.key.scope))
      gains.set(change.key.scope, undefined);
    if (!isChangeOf(ASSIGNMENTS, change)) continue;
    const before = change.before && bookedBy(change.before);
    if (!before || !hasQuota(view, before[0])) continue;
    const [atespace, size] = before;
    const after = change.deleted ? undefined : bookedBy(change.record);
    const soFar = gains.has(atespace) ? gains.get(atespace) : NOTHING;
    if (soFar && !(after && sameSize(after[1], size))) gains.set(atespace, plus(soFar, size));
  }
  return gains;
}
