import z from "zod";
import { type Quota, QuotaService } from "../../../gen/berth/v1/quota_pb.js";
import { command } from "../../domain/ledger.js";
import { deleteQuota, setQuota, withUse } from "../../domain/quotas/quotas.js";
import { QUOTAS } from "../../domain/quotas/tables.js";
import { reads, writes } from "../access.js";
import { visibleAtespaces } from "../caller.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { lookUp } from "../lookup.js";
import { listOptions, listPage } from "../paging.js";
import { deleteOptions, unscopedRef } from "../validation/common.js";
import { quotaSpec } from "../validation/quota.js";

export function quotaEndpoints({ writer, queries }: Uses<"writer" | "queries">): Endpoint[] {
  const { method } = QuotaService;
  const named = z.object({ quota: unscopedRef });
  const inUse = async (quotas: Quota[]): Promise<Quota[]> =>
    writer.lookFrom(await queries.read((driver) => driver.head()), (view) =>
      quotas.map((quota) => withUse(view, quota)),
    );
  return [
    unary(
      method.setQuota,
      writes(["admin"], ({ quota }) => quota?.metadata),
      z.object({ quota: quotaSpec }),
      ({ quota }) => writer.run(command("set quota", [], (ledger) => ({ quota: setQuota(ledger, quota) }))),
    ),
    unary(
      method.getQuota,
      reads(["viewer"], ({ quota }) => ({ atespace: quota?.name })),
      named,
      async ({ quota }) => ({ quota: (await inUse([await lookUp(queries, QUOTAS, quota)]))[0] }),
    ),
    unary(
      method.listQuotas,
      reads(["viewer"]),
      z.object({ options: listOptions }),
      async ({ options }, { caller }) => {
        const { records, nextPageToken } = await listPage(
          queries,
          QUOTAS,
          "",
          options,
          visibleAtespaces(caller),
        );
        return { quotas: await inUse(records), nextPageToken };
      },
    ),
    unary(
      method.deleteQuota,
      writes(["admin"], ({ quota }) => quota),
      named.extend({ options: deleteOptions }),
      ({ quota, options }) =>
        writer.run(command("delete quota", [], (ledger) => ({ quota: deleteQuota(ledger, quota, options) }))),
    ),
  ];
}
