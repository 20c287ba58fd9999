import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import type { Assignment } from "../../../gen/berth/store/v1/store_pb.js";
import {
  type Progress,
  type ResizeReport,
  SandboxGoal,
  SandboxPhase,
  type SandboxReport,
  type Sweep,
  type UploadReport,
} from "../../../gen/berth/v1/agent_pb.js";
import { IN_USE, isSettled, latestSnapshot, localSnapshot, stateOf } from "../../model/actor.js";
import { type Cause, conditionOf } from "../../model/conditions.js";
import { hasFeatures } from "../../model/features.js";
import { keyOf, metadataOf, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { endRun, markSuspended, vacate } from "../actors/endings.js";
import { endOperation, extendOperation, operationOf, settle } from "../actors/operations.js";
import { chooseWorker, place, plan } from "../actors/placement.js";
import { finishResize } from "../actors/resize.js";
import { noteColdStart, noteKept } from "../actors/state-loss.js";
import { announce, notReady, READY, transition, withStatus } from "../actors/status.js";
import { ACTORS } from "../actors/tables.js";
import { finishEndedRun, withOutput } from "../crashes/crashes.js";
import { ENDED_RUNS } from "../crashes/tables.js";
import { resumeEvacuee } from "../evacuation/evacuation.js";
import type { Ledger } from "../ledger.js";
import { save } from "../objects.js";
import { extendCheckpoint, scheduleCheckpoint } from "../snapshots/checkpoints.js";
import { addSnapshot, dropLocalSnapshot, makeDurable } from "../snapshots/snapshots.js";
import { covers } from "../snapshots/sweeps.js";
import { LOCAL_SNAPSHOTS, PENDING_DELETIONS } from "../snapshots/tables.js";
import { assignmentOf, release, setGoal } from "../workers/assignments.js";
import { ASSIGNMENTS } from "../workers/tables.js";
import { attachedWorker, type SessionRef } from "./attachment.js";
import { bench, resetFailures } from "./benching.js";
import { clip } from "./clip.js";
import { extendSearch } from "./requests.js";

// What an agent's reports do. A report may be a repeat, or may cross a change of goal on its way, so
// one that does not answer the present goal changes nothing. Each returns false if its subject has ended.

export function reportSandbox(ledger: Ledger, session: SessionRef, report: SandboxReport): boolean {
  const worker = attachedWorker(ledger, session);
  const key = { scope: session.worker, name: report.id };
  const run = ledger.get(ENDED_RUNS, key);
  if (run && report.phase === SandboxPhase.STOPPED) finishEndedRun(ledger, run, report, clip(report.message));
  const assignment = ledger.get(ASSIGNMENTS, key);
  if (!assignment) return run !== undefined;
  const booking = present(assignment.booking);
  if (booking.releasing) {
    if (report.phase === SandboxPhase.STOPPED || report.phase === SandboxPhase.SAVED)
      release(ledger, assignment);
    return report.phase !== SandboxPhase.SAVED;
  }
  advance(ledger, present(ledger.get(ACTORS, keyOf(present(booking.actor)))), worker, assignment, report);
  return true;
}

export function reportUpload(ledger: Ledger, session: SessionRef, report: UploadReport): boolean {
  attachedWorker(ledger, session);
  const held = ledger.get(LOCAL_SNAPSHOTS, { scope: session.worker, name: report.snapshotUuid });
  if (!held || held.local?.uploadId !== report.uploadId) return false;
  const actor = present(ledger.get(ACTORS, keyOf(present(held.actor))));
  if (report.error) {
    markSuspended(ledger, actor, "confirmed", { reason: "UploadFailed", message: clip(report.error) });
  } else {
    announce(ledger, "actor suspended", actor);
    markSuspended(
      ledger,
      makeDurable(ledger, actor, present(localSnapshot(actor)), report.snapshotUri),
      "confirmed",
    );
  }
  return true;
}

export function reportResize(ledger: Ledger, session: SessionRef, report: ResizeReport): boolean {
  attachedWorker(ledger, session);
  const assignment = ledger.get(ASSIGNMENTS, { scope: session.worker, name: report.sandboxId });
  if (!assignment) return false;
  if (assignment.resize?.id === report.resizeId && !assignment.booking?.releasing) {
    finishResize(
      ledger,
      present(ledger.get(ACTORS, keyOf(present(assignment.booking?.actor)))),
      assignment,
      clip(report.error),
    );
  }
  return true;
}

export function reportProgress(ledger: Ledger, session: SessionRef, { subject }: Progress): void {
  attachedWorker(ledger, session);
  const key = { scope: session.worker, name: subject };
  const booking = ledger.get(ASSIGNMENTS, key)?.booking;
  const ref = booking && !booking.releasing ? booking.actor : ledger.get(LOCAL_SNAPSHOTS, key)?.actor;
  if (ref) extendOperation(ledger, present(ledger.get(ACTORS, keyOf(ref))));
  else extendSearch(ledger, key);
  extendCheckpoint(ledger, key);
}

export function reportSwept(ledger: Ledger, session: SessionRef, sweep: Sweep): void {
  const worker = attachedWorker(ledger, session);
  const scope = present(worker.status?.agent).snapshotStore;
  const pending = ledger.get(PENDING_DELETIONS, { scope, name: sweep.actorUid });
  if (pending && hasFeatures(worker, pending.features) && covers(sweep, present(pending.sweep)))
    ledger.remove(PENDING_DELETIONS, pending);
}

function advance(
  ledger: Ledger,
  actor: Actor,
  worker: Worker,
  assignment: Assignment,
  report: SandboxReport,
): void {
  const cause = { reason: report.reason || "Unexplained", message: clip(report.message) };
  const saving = assignment.save?.uuid === report.snapshotUuid ? assignment.save : undefined;
  switch (report.phase) {
    case SandboxPhase.WORKING:
      if (assignment.goal === SandboxGoal.STOPPED && report.goal !== SandboxGoal.STOPPED) break;
      if (!isSettled(actor)) working(ledger, actor, cause);
      break;
    case SandboxPhase.READY:
      ready(ledger, actor, worker, assignment, report.address);
      break;
    case SandboxPhase.FAILED:
      if (report.workerFault && stateOf(actor) === ActorState.RESUMING)
        placeAgain(ledger, actor, worker, cause);
      else if (assignment.goal !== SandboxGoal.STOPPED) failed(ledger, actor, cause, report.output);
      break;
    case SandboxPhase.SAVED:
      if (saving) {
        announce(ledger, saving.local ? "actor paused" : "actor suspended", actor);
        const saved = addSnapshot(
          ledger,
          actor,
          { ...saving, fidelity: report.fidelity },
          report.snapshotUri,
        );
        resumeEvacuee(
          ledger,
          worker,
          markSuspended(
            ledger,
            noteKept(ledger, saved, report.fidelity, cause, saving.fidelity),
            "confirmed",
          ),
        );
      } else if (assignment.goal === SandboxGoal.STOPPED) {
        endRun(ledger, actor, "confirmed", cause);
      }
      break;
    case SandboxPhase.SAVE_FAILED:
      if (saving) saveFailed(ledger, actor, assignment, cause);
      break;
    case SandboxPhase.STOPPED:
      endRun(ledger, actor, "confirmed", {
        reason: "Stopped",
        message: `the agent of worker ${assignment.worker} stopped it`,
      });
      break;
    default:
    // A phase from a newer agent.
  }
}

function saveFailed(ledger: Ledger, actor: Actor, assignment: Assignment, cause: Cause): void {
  const declined = cause.reason === IN_USE;
  if (declined && !assignment.saveOnlyIfIdle) {
    // A caller joined the suspend before the agent's answer came, so the agent is asked again.
    setGoal(ledger, assignment, SandboxGoal.SAVED, { ...present(assignment.save), uuid: ledger.newUid() });
    return;
  }
  setGoal(ledger, assignment, SandboxGoal.RUNNING);
  if (!declined) announce(ledger, "operation failed", actor, cause);
  settle(ledger, actor, ActorState.RUNNING, READY, declined ? undefined : cause);
}

function working(ledger: Ledger, actor: Actor, { reason, message }: Cause): void {
  const before = conditionOf(actor, "Ready");
  if (before?.reason !== reason || before.message !== message)
    transition(ledger, actor, stateOf(actor), notReady(reason, message));
}

function failed(ledger: Ledger, actor: Actor, cause: Cause, output: Uint8Array): void {
  const ended = endRun(ledger, actor, "unconfirmed", cause);
  const heard = withOutput(ledger, ended, output);
  if (heard !== ended) save(ledger, ACTORS, heard);
}

function ready(ledger: Ledger, actor: Actor, worker: Worker, { restore }: Assignment, address: string): void {
  const placed = present(actor.status?.workerAssignment);
  const reachable = withStatus(actor, { workerAssignment: { ...placed, address } });
  if (stateOf(actor) === ActorState.RESUMING) {
    resetFailures(ledger, worker);
    scheduleCheckpoint(ledger, actor);
    announce(ledger, "actor resumed", actor);
    const cold = restore && restore.fidelity !== latestSnapshot(actor)?.fidelity;
    settle(
      ledger,
      dropLocalSnapshot(ledger, cold ? noteColdStart(ledger, reachable) : reachable),
      ActorState.RUNNING,
      READY,
    );
  } else if (stateOf(actor) === ActorState.RUNNING && placed.address !== address) {
    save(ledger, ACTORS, reachable);
  }
}

/** The actor never ran, so it has lost nothing: with nowhere else to go it is SUSPENDED, not CRASHED. */
function placeAgain(ledger: Ledger, actor: Actor, worker: Worker, cause: Cause): void {
  const traceparent = assignmentOf(ledger, actor)?.traceparent;
  bench(ledger, worker, cause);
  const unplaced = vacate(ledger, actor, "unconfirmed");
  const { allowColdStart } = present(operationOf(ledger, actor));
  const { demand, target } = plan(ledger, unplaced, allowColdStart, (each) =>
    chooseWorker(ledger, actor, each),
  );
  if (target instanceof Refusal) {
    const message = `worker ${metadataOf(worker).name} could not start it (${cause.message}), and now ${target.message}`;
    markSuspended(ledger, unplaced, "confirmed", { reason: cause.reason, message });
  } else if (isSettled(place(ledger, unplaced, target, demand, traceparent))) {
    endOperation(ledger, actor);
  }
}
