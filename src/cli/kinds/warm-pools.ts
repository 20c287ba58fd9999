import { type WarmPool, WarmPoolSchema } from "../../../gen/berth/v1/warm_pool_pb.js";
import { listPages } from "../../client/pages.js";
import { conditionOf } from "../../model/conditions.js";
import { orNone } from "../output/cells.js";
import { templateText } from "./actors.js";
import type { Kind } from "./kind.js";

export const warmPools: Kind<WarmPool> = {
  name: "warmpool",
  plural: "warmpools",
  scoped: true,
  schema: WarmPoolSchema,
  listKey: "warmPools",
  columns: [
    { title: "READY", cell: ({ status, size }) => `${status?.ready ?? 0}/${size}` },
    { title: "STARTING", cell: ({ status }) => String(status?.starting ?? 0) },
    { title: "REASON", cell: (pool) => orNone(conditionOf(pool, "Filled")?.reason) },
    { title: "TEMPLATE", cell: templateText },
    { title: "MESSAGE", wide: true, cell: (pool) => orNone(conditionOf(pool, "Filled")?.message) },
  ],
  get: (client, warmPool) => client.warmPools.getWarmPool({ warmPool }).then(poolIn),
  async *list(client, atespace) {
    for await (const page of listPages(client.warmPools.listWarmPools, { atespace })) yield page.warmPools;
  },
  create: (client, warmPool) => client.warmPools.createWarmPool({ warmPool }).then(poolIn),
  delete: (client, warmPool) => client.warmPools.deleteWarmPool({ warmPool }).then(poolIn),
};

function poolIn({ warmPool }: { warmPool?: WarmPool }): WarmPool {
  if (!warmPool) throw new Error("the server's answer holds no warm pool");
  return warmPool;
}
