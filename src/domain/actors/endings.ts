import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { Assignment } from "../../../gen/berth/store/v1/store_pb.js";
import { localSnapshot, stateOf } from "../../model/actor.js";
import { type Cause, conditionOf, without } from "../../model/conditions.js";
import { actorKey, keyOf, present } from "../../model/refs.js";
import { forgetCrash, noteEndedRun, withCrash } from "../crashes/crashes.js";
import { CRASHES } from "../crashes/tables.js";
import type { Ledger } from "../ledger.js";
import { dropExpiry } from "../lifetimes/timers.js";
import { save } from "../objects.js";
import { isLast, sliceOf } from "../slices.js";
import { dropAllSnapshots, dropLocalSnapshot, localSnapshotRow, setUpload } from "../snapshots/snapshots.js";
import { LOCAL_SNAPSHOTS } from "../snapshots/tables.js";
import { countUse } from "../templates/usage.js";
import { dropMembership } from "../warm-pools/membership.js";
import { assignmentOf, beginRelease, release } from "../workers/assignments.js";
import { ASSIGNMENTS } from "../workers/tables.js";
import { endOperation, operationOf, settle } from "./operations.js";
import { announce, crashOf, leaveQueue, notReady, withoutResize, withStatus } from "./status.js";
import { ACTORS } from "./tables.js";
import { withNextTemplate } from "./template-swap.js";

// The ways in which an actor leaves a worker.

/** Whether the sandbox is known to be gone. Until it is, its room stays booked. */
export type Stop = "confirmed" | "unconfirmed";

/** Takes an actor off its worker, if it is on one, and leaves saving it to the caller. */
export function vacate(ledger: Ledger, actor: Actor, stop: Stop): Actor {
  const assignment = assignmentOf(ledger, actor);
  if (assignment) (stop === "confirmed" ? release : beginRelease)(ledger, assignment);
  const assignedNode = localSnapshot(actor) ? present(actor.status).assignedNode : "";
  // A resize that was not confirmed does not hold.
  const sized = conditionOf(actor, "Resizing") ? withoutResize(ledger, actor) : actor;
  const conditions = without(present(sized.status).conditions, "Checkpointing", "CheckpointFailed");
  return withStatus(sized, {
    conditions,
    workerAssignment: undefined,
    assignedNode,
    appliedResources: undefined,
  });
}

/** Settles an actor as SUSPENDED, with the snapshots that it has. */
export function markSuspended(ledger: Ledger, actor: Actor, stop: Stop, failure?: Cause): Actor {
  const held = localSnapshotRow(ledger, actor);
  if (held?.local?.uploadId) setUpload(ledger, held, "");
  const ready = notReady(held ? "Paused" : "Suspended");
  if (failure) announce(ledger, "operation failed", actor, failure);
  const vacated = vacate(ledger, actor, stop);
  return settle(
    ledger,
    failure ? vacated : withNextTemplate(ledger, vacated),
    ActorState.SUSPENDED,
    ready,
    failure,
  );
}

export function finishRevert(ledger: Ledger, actor: Actor, stop: Stop): Actor {
  announce(ledger, "actor reverted", actor);
  return markSuspended(ledger, forgetCrash(ledger, dropLocalSnapshot(ledger, actor)), stop);
}

export function finishDelete(ledger: Ledger, actor: Actor, stop: Stop): Actor {
  announce(ledger, "actor deleted", actor);
  dropAllSnapshots(ledger, actor);
  forgetCrash(ledger, actor);
  vacate(ledger, actor, stop);
  endOperation(ledger, actor);
  leaveQueue(ledger, actor);
  dropMembership(ledger, actor);
  dropExpiry(ledger, actor);
  countUse(ledger, actor, -1);
  if (stateOf(actor) === ActorState.CRASHED) ledger.remove(CRASHES, crashOf(actor));
  ledger.remove(ACTORS, actor);
  return actor;
}

/** Ends a run that saved nothing. That is what a revert or a delete wanted; mostly it is a crash. */
export function endRun(ledger: Ledger, actor: Actor, stop: Stop, cause: Cause): Actor {
  if (stateOf(actor) === ActorState.DELETING) return finishDelete(ledger, actor, stop);
  if (stateOf(actor) === ActorState.REVERTING) return finishRevert(ledger, actor, stop);
  // Every way on from a crash would drop the local snapshot that is still whole.
  if (stateOf(actor) === ActorState.RESUMING && localSnapshot(actor))
    return markSuspended(ledger, actor, stop, cause);
  announce(ledger, "actor crashed", actor, cause);
  const crashed = vacate(ledger, withCrash(ledger, actor, cause), stop);
  const failure = operationOf(ledger, actor) && cause;
  return settle(ledger, crashed, ActorState.CRASHED, notReady(cause.reason, cause.message), failure);
}

/** Frees a slice of the worker's assignments whose sandboxes are gone, and ends their runs. True if that was all. */
export function endSandboxes(
  ledger: Ledger,
  worker: string,
  cause: Cause,
  isGone?: (assignment: Assignment) => boolean,
): boolean {
  const assignments = sliceOf(ledger.each(ASSIGNMENTS, worker), isGone);
  const bookings = assignments.map(({ booking }) => present(booking));
  const keys = bookings.filter(({ releasing }) => !releasing).map(({ actor }) => keyOf(present(actor)));
  ledger.need(ACTORS, keys);
  for (const assignment of assignments) {
    noteEndedRun(ledger, assignment);
    if (assignment.booking?.releasing) release(ledger, assignment);
  }
  for (const key of keys) endRun(ledger, present(ledger.get(ACTORS, key)), "confirmed", cause);
  return isLast(assignments);
}

/** Crashes a slice of the actors paused on a worker that is going, since their state goes with it. True if that was all. */
export function endPauses(ledger: Ledger, worker: string, cause: Cause): boolean {
  const keys = sliceOf(ledger.each(LOCAL_SNAPSHOTS, worker)).map(actorKey);
  ledger.need(ACTORS, keys);
  for (const key of keys) {
    const actor = withStatus(dropLocalSnapshot(ledger, present(ledger.get(ACTORS, key))), {
      assignedNode: "",
    });
    if (stateOf(actor) === ActorState.CRASHED) save(ledger, ACTORS, actor);
    else endRun(ledger, actor, "confirmed", cause);
  }
  return isLast(keys);
}
