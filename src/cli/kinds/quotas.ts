import { type Quota, QuotaSchema } from "../../../gen/berth/v1/quota_pb.js";
import { listPages } from "../../client/pages.js";
import { formatQuantity, type ResourceName } from "../../model/quantity.js";
import { metadataOf, present } from "../../model/refs.js";
import { actorSize, amountIn, isNamedResource } from "../../model/size.js";
import { orNone } from "../output/cells.js";
import { tolerationsText } from "../taints.js";
import type { Kind } from "./kind.js";

export const quotas: Kind<Quota> = {
  name: "quota",
  plural: "quotas",
  scoped: false,
  schema: QuotaSchema,
  listKey: "quotas",
  columns: [
    { title: "RUNNING", cell: ({ running, status }) => against(status?.used?.running ?? 0, running) },
    { title: "ACTORS", cell: ({ actors, status }) => against(status?.used?.actors ?? 0, actors) },
    { title: "CPU", cell: (quota) => resourceText(quota, "cpu") },
    { title: "MEMORY", cell: (quota) => resourceText(quota, "memory") },
    { title: "OTHER", cell: namedText },
    {
      title: "TOLERATIONS",
      cell: ({ allowed }) =>
        !allowed ? "any" : allowed.tolerations.length > 0 ? tolerationsText(allowed.tolerations) : "none",
    },
  ],
  get: async (client, quota) => present((await client.quotas.getQuota({ quota })).quota),
  async *list(client) {
    for await (const page of listPages(client.quotas.listQuotas, {})) yield page.quotas;
  },
  // An exported quota has a uid and a version, which would be taken as guards.
  create: async (client, quota) => {
    const metadata = { ...metadataOf(quota), uid: "", version: 0n };
    return present((await client.quotas.setQuota({ quota: { ...quota, metadata } })).quota);
  },
  delete: async (client, quota) => present((await client.quotas.deleteQuota({ quota })).quota),
};

/** `3/10`, or `3` where there is no limit. */
function against(used: number | string, limit: number | string | undefined): string {
  return limit === undefined ? String(used) : `${used}/${limit}`;
}

function resourceText({ resources, status }: Quota, name: ResourceName): string {
  const used = formatQuantity(name, amountIn(actorSize(status?.used?.resources), name));
  return against(used, resources?.limits.find((each) => each.name === name)?.quantity);
}

function namedText(quota: Quota): string {
  const names = quota.resources?.limits.map(({ name }) => name).filter(isNamedResource) ?? [];
  return orNone(names.map((name) => `${name}=${resourceText(quota, name)}`).join(","));
}
