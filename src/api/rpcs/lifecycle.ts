import { z } from "zod";
import type { Actor, SuspendActorRequest } from "../../../gen/ateapi/actor_pb.js";
import { Control, WorkerService } from "../../../gen/ateapi/service_pb.js";
import { RecoveryService } from "../../../gen/berth/v1/recovery_pb.js";
import type { Lifecycle } from "../../control/lifecycle/operate.js";
import { recover } from "../../control/lifecycle/recover.js";
import { resume } from "../../control/lifecycle/resume.js";
import { pause, remove, revert, suspend } from "../../control/lifecycle/verbs.js";
import { ACTORS } from "../../domain/actors/tables.js";
import type { Ledger } from "../../domain/ledger.js";
import { hostOf } from "../../model/actor.js";
import { QUEUE_SECONDS_MAX } from "../../model/duration.js";
import { keyOf, metadataOf, pathOf, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { itsActor, writes } from "../access.js";
import type { Caller } from "../caller.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { isOwnWorker } from "../own-node.js";
import { within } from "../validation/capacity.js";
import { deleteOptions, scopedRef, uid, unscopedRef } from "../validation/common.js";

export function lifecycleEndpoints(context: Lifecycle & Uses<"answers">): Endpoint[] {
  const { method } = Control;
  const named = z.object({ actor: scopedRef });
  return [
    unary(
      method.resumeActor,
      writes(["editor"], itsActor),
      named.extend({ queueSeconds: within(0, QUEUE_SECONDS_MAX) }),
      (request, call) => resume(context, request, call),
    ),
    unary(
      method.suspendActor,
      writes<SuspendActorRequest>(["editor"], itsActor, ({ nextTemplate }) => nextTemplate),
      named.extend({ nextTemplate: scopedRef.optional() }),
      async (request, call) => ({
        actor: await suspend(context, request, call),
      }),
    ),
    unary(method.pauseActor, writes(["editor"], itsActor), named, async (request, call) => ({
      actor: await pause(context, request, call),
    })),
    unary(method.revertActor, writes(["editor"], itsActor), named, async (request, call) => ({
      actor: await revert(context, request, call),
    })),
    unary(RecoveryService.method.recoverActor, writes(["editor"], itsActor), named, (request, { signal }) =>
      recover(context, request, signal),
    ),
    unary(
      method.deleteActor,
      writes(["editor"], itsActor),
      named.extend({ options: deleteOptions }),
      (request, call) => remove(context, request, call),
    ),
    unary(
      WorkerService.method.requestActorSuspend,
      writes(["agent"], itsActor),
      named.extend({ worker: unscopedRef, actorUid: uid }),
      async ({ worker, actor, actorUid }, call) => {
        const locate = (ledger: Ledger): Actor =>
          findHosted(ledger, call.caller, worker.name, actor, actorUid);
        return { actor: await suspend(context, { actor, locate }, call) };
      },
    ),
  ];
}

/** A worker learns nothing of an actor that it does not host, not even whether it exists. */
function findHosted(ledger: Ledger, caller: Caller, worker: string, ref: Ref, actorUid: string): Actor {
  const actor = isOwnWorker(ledger, caller, worker) ? ledger.get(ACTORS, keyOf(ref)) : undefined;
  if (actor && hostOf(actor) === worker && metadataOf(actor).uid === actorUid) return actor;
  throw new Refusal(
    "NOT_FOUND",
    `worker ${worker} hosts no actor ${pathOf(ref)} with uid ${actorUid}; list its assignments`,
  );
}
