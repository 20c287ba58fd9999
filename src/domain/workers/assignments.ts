import type { Actor, WorkerAssignment } from "../../../gen/ateapi/actor_pb.js";
import type { Resources } from "../../../gen/ateapi/common_pb.js";
import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import type { Assignment } from "../../../gen/berth/store/v1/store_pb.js";
import { SandboxGoal, type SnapshotRef } from "../../../gen/berth/v1/agent_pb.js";
import { copyWith } from "../../model/copy.js";
import { type Key, metadataOf, present, refTo, unscoped } from "../../model/refs.js";
import { actorSize, minus, plus, type Size, toAllocated, workerSize } from "../../model/size.js";
import type { Ledger } from "../ledger.js";
import { IDLE_SANDBOXES } from "../lifetimes/tables.js";
import { newMetadata, removeIfThere } from "../objects.js";
import { CHECKPOINTS } from "../snapshots/tables.js";
import { advanceMeter } from "../usage/meters.js";
import { saveStatus } from "./status.js";
import { ASSIGNMENTS, WORKERS } from "./tables.js";

// Assignments come and go only here, together with the worker's sum of them.

/** Enough of a uid to tell apart the runs of one actor. */
const RUN_ID_CHARACTERS = 8;

/** Books an actor on a worker, and returns the actor's side of the booking. A rehearsal needs no `start`. */
export function book(
  ledger: Ledger,
  actor: Actor,
  worker: Worker,
  resources: Resources | undefined,
  start?: Pick<Assignment, "restore" | "traceparent" | "env" | "idleSuspendSeconds">,
): WorkerAssignment {
  const actorUid = metadataOf(actor).uid;
  const metadata = newMetadata(ledger, { atespace: "", name: actorUid });
  const sandboxId = `${actorUid}.${metadata.uid.slice(0, RUN_ID_CHARACTERS)}`;
  const assignment: Assignment = {
    $typeName: "berth.store.v1.Assignment",
    worker: metadataOf(worker).name,
    booking: {
      $typeName: "ateapi.ActorAssignment",
      metadata,
      actor: refTo(actor),
      actorUid,
      resources,
      workerEpoch: worker.epoch,
      sandboxId,
      releasing: false,
    },
    template: actor.actorTemplate,
    egressPolicy: actor.status?.egressPolicy,
    goal: SandboxGoal.RUNNING,
    env: [],
    idleSuspendSeconds: 0,
    saveOnlyIfIdle: false,
    traceparent: "",
    ...start,
  };
  meter(ledger, assignment);
  ledger.put(ASSIGNMENTS, assignment);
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
    sandboxId,
    address: "",
  };
}

export function setGoal(
  ledger: Ledger,
  assignment: Assignment,
  goal: SandboxGoal,
  snapshot?: SnapshotRef,
): void {
  const { traceparent } = ledger;
  ledger.put(
    ASSIGNMENTS,
    copyWith(assignment, {
      goal,
      restore: undefined,
      env: [],
      save: snapshot,
      traceparent,
      saveOnlyIfIdle: false,
    }),
  );
}

/** Changes what an assignment books. `assignment` may carry other changes, to be stored with that. */
export function rebook(ledger: Ledger, assignment: Assignment, resources: Resources | undefined): void {
  const rebooked = { ...assignment, booking: { ...present(assignment.booking), resources } };
  meter(ledger, assignment);
  ledger.put(ASSIGNMENTS, rebooked);
  reallocate(ledger, assignment, minus);
  reallocate(ledger, rebooked, plus);
}

export function release(ledger: Ledger, assignment: Assignment): void {
  meter(ledger, assignment);
  ledger.remove(ASSIGNMENTS, assignment);
  for (const table of [IDLE_SANDBOXES, CHECKPOINTS])
    removeIfThere(ledger, table, ASSIGNMENTS.keyOf(assignment));
  reallocate(ledger, assignment, minus);
}

/** Parts an assignment from its actor. Its room stays booked, since the sandbox may still be using it. */
export function beginRelease(ledger: Ledger, assignment: Assignment): void {
  const booking = { ...present(assignment.booking), releasing: true };
  meter(ledger, assignment);
  setGoal(ledger, { ...assignment, booking }, SandboxGoal.STOPPED);
}

export function assignmentKeyOf(actor: Actor): Key | undefined {
  const placed = actor.status?.workerAssignment;
  return placed && { scope: present(placed.worker).name, name: placed.sandboxId };
}

export function assignmentOf(ledger: Ledger, actor: Actor): Assignment | undefined {
  const key = assignmentKeyOf(actor);
  return key && ledger.get(ASSIGNMENTS, key);
}

export function workerNamed(ledger: Ledger, name: string): Worker {
  return present(ledger.get(WORKERS, unscoped(name)));
}

export function bookedSize(assignment: Assignment): Size {
  return actorSize(assignment.booking?.resources);
}

/** For a rehearsal: counts room as taken, with no assignment to show for it. */
export function takeRoom(draft: Ledger, worker: string, size: Size): void {
  if (draft.get(WORKERS, unscoped(worker)))
    changeAllocated(draft, worker, (allocated) => plus(allocated, size));
}

function meter(ledger: Ledger, { booking }: Assignment): void {
  advanceMeter(ledger, present(booking?.actor).atespace);
}

function reallocate(ledger: Ledger, assignment: Assignment, combine: (a: Size, b: Size) => Size): void {
  changeAllocated(ledger, assignment.worker, (allocated) => combine(allocated, bookedSize(assignment)));
}

function changeAllocated(ledger: Ledger, name: string, change: (allocated: Size) => Size): void {
  const worker = workerNamed(ledger, name);
  saveStatus(ledger, worker, { allocated: toAllocated(change(workerSize(worker.status?.allocated))) });
}
