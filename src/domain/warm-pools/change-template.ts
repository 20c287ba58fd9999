import type { ObjectRef } from "../../../gen/ateapi/common_pb.js";
import type { WarmPool } from "../../../gen/berth/v1/warm_pool_pb.js";
import { keyOf, present, type Ref } from "../../model/refs.js";
import type { Ledger } from "../ledger.js";
import { find, save } from "../objects.js";
import { templateOf } from "../templates/templates.js";
import { POOLS } from "./tables.js";
import { tendPool } from "./upkeep.js";

/** The status that it returns counts the members of the old template as outdated already. */
export function setPoolTemplate(ledger: Ledger, ref: Ref, actorTemplate: ObjectRef): WarmPool {
  const pool = find(ledger, POOLS, ref);
  if (templateOf(ledger, { actorTemplate }) === templateOf(ledger, pool)) return pool;
  const before = present(pool.status);
  const firstTemplate = before.firstTemplate ?? pool.actorTemplate;
  // The old template's failed starts say nothing of the new one.
  const status = { ...before, firstTemplate, failures: 0, pauses: 0, retryAtMs: 0 };
  save(ledger, POOLS, { ...pool, actorTemplate, status });
  tendPool(ledger, keyOf(ref));
  return find(ledger, POOLS, ref);
}
