import type { Actor, WorkerAssignment } from "../../gen/ateapi/actor_pb.js";
import type { Resources } from "../../gen/ateapi/common_pb.js";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import type { Assignment } from "../../gen/berth/store/v1/store_pb.js";
import type { Ledger } from "./ledger.js";
import { metadataOf, newMetadata, refTo, save } from "./resources.js";
import { actorSize, minus, plus, type Size, toAllocated, workerSize } from "./size.js";
import { present, unscoped } from "./tables.js";

// Assignments come and go only here, together with the worker's sum of them.

/** Books an actor on a worker, and returns the actor's side of the booking. */
export function book(ledger: Ledger, actor: Actor, worker: Worker, resources?: Resources): WorkerAssignment {
  const actorUid = metadataOf(actor).uid;
  const assignment: Assignment = {
    $typeName: "berth.store.v1.Assignment",
    worker: metadataOf(worker).name,
    booking: {
      $typeName: "ateapi.ActorAssignment",
      metadata: newMetadata(ledger, { atespace: "", name: actorUid }),
      actor: refTo(actor),
      actorUid,
      resources,
      workerEpoch: worker.epoch,
    },
  };
  ledger.put("assignments", assignment);
  reallocate(ledger, assignment, plus);
  return {
    $typeName: "ateapi.WorkerAssignment",
    worker: refTo(worker),
    workerNamespace: worker.workerNamespace,
    workerPool: worker.workerPool,
    workerPod: worker.workerPod,
    workerPodUid: worker.workerPodUid,
    workerPodIps: worker.ips,
    nodeName: worker.nodeName,
    workerEpoch: worker.epoch,
    sandboxRuntime: worker.status?.defaultRuntime,
  };
}

export function release(ledger: Ledger, assignment: Assignment): void {
  ledger.remove("assignments", assignment);
  reallocate(ledger, assignment, minus);
}

/** The name of the worker that hosts the actor. */
export function hostOf(actor: Actor): string | undefined {
  return actor.status?.workerAssignment?.worker?.name;
}

export function assignmentOf(ledger: Ledger, actor: Actor): Assignment | undefined {
  const scope = hostOf(actor);
  return scope === undefined ? undefined : ledger.get("assignments", { scope, name: metadataOf(actor).uid });
}

export function bookedSize(assignment: Assignment): Size {
  return actorSize(assignment.booking?.resources);
}

function reallocate(ledger: Ledger, assignment: Assignment, combine: (a: Size, b: Size) => Size): void {
  const worker = present(ledger.get("workers", unscoped(assignment.worker)));
  const status = present(worker.status);
  const allocated = toAllocated(combine(workerSize(status.allocated), bookedSize(assignment)));
  save(ledger, "workers", { ...worker, status: { ...status, allocated } });
}
