import { z } from "zod";
import { type SetWarmPoolTemplateRequest, WarmPoolService } from "../../../gen/berth/v1/warm_pool_pb.js";
import { claim } from "../../control/lifecycle/claim.js";
import type { Lifecycle } from "../../control/lifecycle/operate.js";
import { command } from "../../domain/ledger.js";
import { setPoolTemplate } from "../../domain/warm-pools/change-template.js";
import { POOLS } from "../../domain/warm-pools/tables.js";
import { createPool, deletePool, scalePool } from "../../domain/warm-pools/warm-pools.js";
import { POOL_SIZE_MAX } from "../../model/limits.js";
import type { Ref } from "../../model/refs.js";
import { itsAtespace, reads, writes } from "../access.js";
import { visibleAtespaces } from "../caller.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { lookUp } from "../lookup.js";
import { listOptions, listPage } from "../paging.js";
import { actorSettings } from "../validation/actor.js";
import { poolSpec, within } from "../validation/capacity.js";
import { deleteOptions, optionalDnsLabel, scopedRef } from "../validation/common.js";

const claimId = z.string().regex(/^[\w.:/-]{1,128}$/, "must be 1 to 128 letters, digits and - _ . : /");
const itsPool = ({ warmPool }: { warmPool?: Ref }): Ref | undefined => warmPool;

export function warmPoolEndpoints(context: Lifecycle & Uses<"queries">): Endpoint[] {
  const { writer, queries } = context;
  const { method } = WarmPoolService;
  const named = z.object({ warmPool: scopedRef });
  return [
    unary(
      method.createWarmPool,
      writes(
        ["editor"],
        ({ warmPool }) => warmPool?.metadata,
        ({ warmPool }) => warmPool?.actorTemplate,
      ),
      z.object({ warmPool: poolSpec }),
      ({ warmPool }) =>
        writer.run(command("create warm pool", [], (ledger) => ({ warmPool: createPool(ledger, warmPool) }))),
    ),
    unary(method.getWarmPool, reads(["viewer"], itsPool), named, async ({ warmPool }) => ({
      warmPool: await lookUp(queries, POOLS, warmPool),
    })),
    unary(
      method.listWarmPools,
      reads(["viewer"], itsAtespace),
      z.object({ atespace: optionalDnsLabel, options: listOptions }),
      async ({ atespace, options }, { caller }) => {
        const { records, nextPageToken } = await listPage(
          queries,
          POOLS,
          atespace,
          options,
          visibleAtespaces(caller),
        );
        return { warmPools: records, nextPageToken };
      },
    ),
    unary(
      method.scaleWarmPool,
      writes(["editor"], itsPool),
      named.extend({ size: within(0, POOL_SIZE_MAX) }),
      ({ warmPool, size }) =>
        writer.run(
          command("scale warm pool", [], (ledger) => ({ warmPool: scalePool(ledger, warmPool, size) })),
        ),
    ),
    unary(
      method.setWarmPoolTemplate,
      writes<SetWarmPoolTemplateRequest>(["editor"], itsPool, ({ actorTemplate }) => actorTemplate),
      named.extend({ actorTemplate: scopedRef }),
      ({ warmPool, actorTemplate }) =>
        writer.run(
          command("set warm pool template", [], (ledger) => ({
            warmPool: setPoolTemplate(ledger, warmPool, actorTemplate),
          })),
        ),
    ),
    unary(
      method.deleteWarmPool,
      writes(["editor"], itsPool),
      named.extend({ options: deleteOptions }),
      ({ warmPool, options }) =>
        writer.run(
          command("delete warm pool", [], (ledger) => ({ warmPool: deletePool(ledger, warmPool, options) })),
        ),
    ),
    unary(
      method.claimActor,
      writes(["editor"], itsPool),
      named.extend({ id: claimId, settings: actorSettings.optional() }),
      (request, call) => claim(context, request, call),
    ),
  ];
}
