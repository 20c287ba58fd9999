import { z } from "zod";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { Control, WorkerService } from "../../../gen/ateapi/service_pb.js";
import { createActor, updateActor } from "../../domain/actors.js";
import { hostOf } from "../../domain/bookings.js";
import type { Ledger } from "../../domain/ledger.js";
import { deleteActor, resumeActor, revertActor, suspendActor } from "../../domain/lifecycle.js";
import { Refusal } from "../../domain/refusal.js";
import { find, findGuarded, metadataOf } from "../../domain/resources.js";
import { templateClass } from "../../domain/sandbox-class.js";
import { keyOf, pathOf, type Ref } from "../../domain/tables.js";
import { templateOf } from "../../domain/templates.js";
import type { ApiContext, Operation } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { listOptions, listPage } from "../paging.js";
import { actorSpec } from "../validation/actor.js";
import {
  deleteOptions,
  optionalDnsLabel,
  scopedRef,
  uid,
  unscopedRef,
  updateGuard,
} from "../validation/common.js";
import { lookUp } from "./lookup.js";

export function actorEndpoints({ writer, queries, observer }: ApiContext): Endpoint[] {
  const { method } = Control;
  const named = z.object({ actor: scopedRef });

  /** Runs a lifecycle decision, and times it under the actor's class. */
  async function operate<Result>(
    operation: Operation,
    ref: Ref,
    act: (ledger: Ledger, actor: Actor) => Result,
    locate: (ledger: Ledger) => Actor = (ledger) => find(ledger, "actors", ref),
  ): Promise<Result> {
    const start = performance.now();
    let sandboxClass: string | undefined;
    let failure: unknown;
    try {
      return await writer.decide(
        (ledger) => {
          const actor = locate(ledger);
          sandboxClass = templateClass(templateOf(ledger, actor));
          return act(ledger, actor);
        },
        [keyOf(ref)],
      );
    } catch (error) {
      failure = error;
      throw error;
    } finally {
      observer.operated(operation, sandboxClass, (performance.now() - start) / 1000, failure);
    }
  }

  return [
    unary(method.createActor, z.object({ actor: actorSpec }), ({ actor }) =>
      operate(
        "create",
        actor.metadata,
        (_, created) => created,
        (ledger) => createActor(ledger, actor),
      ),
    ),
    unary(method.getActor, named, ({ actor }) => lookUp(queries, "actors", actor)),
    unary(
      method.listActors,
      z.object({ atespace: optionalDnsLabel, options: listOptions }),
      async ({ atespace, options }) => {
        const { records, nextPageToken } = await listPage(queries, "actors", atespace, options);
        return { actors: records, nextPageToken };
      },
    ),
    unary(
      method.updateActor,
      z.object({ actor: actorSpec.extend({ metadata: scopedRef.extend(updateGuard) }) }),
      ({ actor }) => writer.decide((ledger) => updateActor(ledger, actor), [keyOf(actor.metadata)]),
    ),
    unary(method.resumeActor, named, ({ actor }) => operate("resume", actor, resumeActor)),
    unary(method.suspendActor, named, async ({ actor }) => ({
      actor: await operate("suspend", actor, suspendActor),
    })),
    unary(method.pauseActor, named, async ({ actor }) => ({
      actor: await operate("pause", actor, suspendActor),
    })),
    unary(method.revertActor, named, async ({ actor }) => ({
      actor: await operate("revert", actor, revertActor),
    })),
    unary(method.deleteActor, named.extend({ options: deleteOptions }), ({ actor, anyState, options }) =>
      operate(
        "delete",
        actor,
        (ledger, found) => deleteActor(ledger, found, anyState),
        (ledger) => findGuarded(ledger, "actors", actor, options),
      ),
    ),
    unary(
      WorkerService.method.requestActorSuspend,
      named.extend({ worker: unscopedRef, actorUid: uid }),
      async ({ worker, actor, actorUid }) => ({
        actor: await operate("suspend", actor, suspendActor, (ledger) =>
          findHosted(ledger, worker.name, actor, actorUid),
        ),
      }),
    ),
  ];
}

/** A worker learns nothing of an actor that it does not host, not even whether it exists. */
function findHosted(ledger: Ledger, worker: string, ref: Ref, actorUid: string): Actor {
  const actor = ledger.get("actors", keyOf(ref));
  if (actor && hostOf(actor) === worker && metadataOf(actor).uid === actorUid) return actor;
  throw new Refusal(
    "NOT_FOUND",
    `worker ${worker} hosts no actor ${pathOf(ref)} with uid ${actorUid}; list its assignments`,
  );
}
