import { ClaimSchema, MemberSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { WarmPoolSchema } from "../../../gen/berth/v1/warm_pool_pb.js";
import { memoryTable, storedTable } from "../../ledger/table.js";
import { type Key, pathOf, present, type Ref } from "../../model/refs.js";
import { objectKey, objectTable } from "../objects.js";

export const POOLS = objectTable("warm pool", memoryTable("pools", WarmPoolSchema, objectKey));

/** The actors that nobody has claimed yet, by the path of their pool. */
export const MEMBERS = memoryTable("members", MemberSchema, ({ actor, pool }) => ({
  scope: `${present(actor).atespace}/${pool}`,
  name: present(actor).name,
}));

export const CLAIMS = storedTable("claims", ClaimSchema, ({ pool, id }) => claimKey(present(pool), id));

export function claimKey(pool: Ref, id: string): Key {
  return { scope: pathOf(pool), name: id };
}
