import { z } from "zod";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { Control, WorkerService } from "../../../gen/ateapi/service_pb.js";
import { Verb } from "../../../gen/berth/store/v1/store_pb.js";
import { RecoveryService } from "../../../gen/berth/v1/recovery_pb.js";
import { operate } from "../../control/lifecycle/operate.js";
import { recover } from "../../control/lifecycle/recover.js";
import { deleteActor, revertActor, suspendActor } from "../../domain/actors/lifecycle.js";
import { callOffMove } from "../../domain/evacuation/evacuation.js";
import type { Ledger } from "../../domain/ledger.js";
import { findGuarded } from "../../domain/objects.js";
import { hostOf } from "../../model/actor.js";
import { keyOf, metadataOf, pathOf, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import type { Caller } from "../caller.js";
import type { ApiContext } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { isOwnWorker } from "../own-node.js";
import { deleteOptions, scopedRef, uid, unscopedRef } from "../validation/common.js";

function suspend(ledger: Ledger, actor: Actor): Actor {
  callOffMove(ledger, actor);
  return suspendActor(ledger, actor, Verb.SUSPEND);
}

const pause = (ledger: Ledger, actor: Actor): Actor => suspendActor(ledger, actor, Verb.PAUSE);

export function lifecycleEndpoints(context: ApiContext): Endpoint[] {
  const { method } = Control;
  const named = z.object({ actor: scopedRef });
  return [
    unary(method.suspendActor, named, async ({ actor, noWait }, call) => ({
      actor: await operate(context, call, { operation: "suspend", actor, noWait, act: suspend }),
    })),
    unary(method.pauseActor, named, async ({ actor, noWait }, call) => ({
      actor: await operate(context, call, { operation: "pause", actor, noWait, act: pause }),
    })),
    unary(method.revertActor, named, async ({ actor }, call) => ({
      actor: await operate(context, call, { operation: "revert", actor, act: revertActor }),
    })),
    unary(RecoveryService.method.recoverActor, named, (request, { signal }) =>
      recover(context, request, signal),
    ),
    unary(
      method.deleteActor,
      named.extend({ options: deleteOptions }),
      ({ actor, anyState, options }, call) =>
        operate(context, call, {
          operation: "delete",
          actor,
          locate: (ledger) => findGuarded(ledger, "actors", actor, options),
          act: (ledger, found) => deleteActor(ledger, found, anyState),
        }),
    ),
    unary(
      WorkerService.method.requestActorSuspend,
      named.extend({ worker: unscopedRef, actorUid: uid }),
      async ({ worker, actor, actorUid }, call) => {
        const locate = (ledger: Ledger): Actor =>
          findHosted(ledger, call.caller, worker.name, actor, actorUid);
        return { actor: await operate(context, call, { operation: "suspend", actor, locate, act: suspend }) };
      },
    ),
  ];
}

/** A worker learns nothing of an actor that it does not host, not even whether it exists. */
function findHosted(ledger: Ledger, caller: Caller, worker: string, ref: Ref, actorUid: string): Actor {
  const actor = isOwnWorker(ledger, caller, worker) ? ledger.get("actors", keyOf(ref)) : undefined;
  if (actor && hostOf(actor) === worker && metadataOf(actor).uid === actorUid) return actor;
  throw new Refusal(
    "NOT_FOUND",
    `worker ${worker} hosts no actor ${pathOf(ref)} with uid ${actorUid}; list its assignments`,
  );
}
