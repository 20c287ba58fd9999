import type { Usage, Waiter } from "../../../gen/berth/store/v1/store_pb.js";
import { QuotaSchema } from "../../../gen/berth/v1/quota_pb.js";
import { memoryTable } from "../../ledger/table.js";
import { present } from "../../model/refs.js";
import { actorSize, NOTHING } from "../../model/size.js";
import { objectKey, objectTable } from "../objects.js";
import { WAITERS } from "../queue/tables.js";
import { USAGE } from "../templates/tables.js";
import { SumsByAtespace } from "../usage/sums.js";

/** Each has the name of its atespace. */
export const QUOTAS = objectTable("quota", memoryTable("quotas", QuotaSchema, objectKey));

/** Each actor counts as a slot. */
export const ACTOR_COUNTS = {
  table: USAGE,
  create: (): SumsByAtespace<Usage> =>
    new SumsByAtespace(({ atespace, actors }) => [atespace, { ...NOTHING, slots: actors }]),
};

/** What the evacuees that wait for room will book. It stays theirs, so that no quota can keep them from running again. */
export const HELD_FOR_EVACUEES = {
  table: WAITERS,
  create: (): SumsByAtespace<Waiter> =>
    new SumsByAtespace(({ actor, evacuee, demand }) =>
      evacuee ? [present(actor).atespace, actorSize(demand?.resources)] : undefined,
    ),
};
