import { z } from "zod";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { WarmPoolService } from "../../../gen/berth/v1/warm_pool_pb.js";
import { operate, requireSuccess } from "../../control/lifecycle/operate.js";
import { claimKey } from "../../domain/tables.js";
import { claimActor, createPool, deletePool, scalePool } from "../../domain/warm-pools/warm-pools.js";
import { stateOf } from "../../model/actor.js";
import { POOL_SIZE_MAX } from "../../model/limits.js";
import { metadataOf } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { visibleAtespaces } from "../caller.js";
import type { ApiContext } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { lookUp } from "../lookup.js";
import { listOptions, listPage } from "../paging.js";
import { poolSpec, within } from "../validation/capacity.js";
import { deleteOptions, optionalDnsLabel, scopedRef } from "../validation/common.js";

const claimId = z.string().regex(/^[\w.:/-]{1,128}$/, "must be 1 to 128 letters, digits and - _ . : /");

export function warmPoolEndpoints(context: ApiContext): Endpoint[] {
  const { writer, queries, observer } = context;
  const { method } = WarmPoolService;
  const named = z.object({ warmPool: scopedRef });
  return [
    unary(method.createWarmPool, z.object({ warmPool: poolSpec }), ({ warmPool }) =>
      writer.decide((ledger) => ({ warmPool: createPool(ledger, warmPool) })),
    ),
    unary(method.getWarmPool, named, async ({ warmPool }) => ({
      warmPool: await lookUp(queries, "pools", warmPool),
    })),
    unary(
      method.listWarmPools,
      z.object({ atespace: optionalDnsLabel, options: listOptions }),
      async ({ atespace, options }, { caller }) => {
        const { records, nextPageToken } = await listPage(
          queries,
          "pools",
          atespace,
          options,
          visibleAtespaces(caller),
        );
        return { warmPools: records, nextPageToken };
      },
    ),
    unary(method.scaleWarmPool, named.extend({ size: within(0, POOL_SIZE_MAX) }), ({ warmPool, size }) =>
      writer.decide((ledger) => ({ warmPool: scalePool(ledger, warmPool, size) })),
    ),
    unary(method.deleteWarmPool, named.extend({ options: deleteOptions }), ({ warmPool, options }) =>
      writer.decide((ledger) => ({ warmPool: deletePool(ledger, warmPool, options) })),
    ),
    unary(method.claimActor, named.extend({ id: claimId }), async ({ warmPool, id }, call) => {
      const wanted = [{ ...claimKey(warmPool, id), table: "claims" }] as const;
      const { actor, cold, repeated } = await writer.decide(
        (ledger) => claimActor(ledger, warmPool, id),
        wanted,
      );
      observer.claimed(repeated ? "repeated" : cold ? "cold" : "warm");
      // A repeat hears of a failed start too. An actor that has been saved since did start.
      if (cold && stateOf(actor) !== ActorState.RUNNING && !wasSaved(actor)) requireSuccess("resume", actor);
      if (stateOf(actor) !== ActorState.RESUMING) return { actor, cold };
      const started = await operate(context, call, {
        operation: "resume",
        actor: metadataOf(actor),
        act: (_, found) => found,
      }).catch(afterCommit);
      return { actor: requireSuccess("resume", started), cold };
    }),
  ];
}

/** The salvage of a first run takes a generation too. */
function wasSaved({ status }: Actor): boolean {
  return (status?.lastAssignedGeneration ?? 0) > (status?.crash?.salvage ? 1 : 0);
}

/** These two tell a client that its call changed nothing, which is untrue once the claim has been made. */
function afterCommit(error: unknown): never {
  if (!(error instanceof Refusal) || (error.reason !== "OVERLOADED" && error.reason !== "SHUTTING_DOWN"))
    throw error;
  throw new Refusal(
    "STILL_IN_FLIGHT",
    "the claim is made and its actor is starting; claim with the same id to wait for it",
  );
}
