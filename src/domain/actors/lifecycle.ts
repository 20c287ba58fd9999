import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { type Assignment, type Holding, Verb } from "../../../gen/berth/store/v1/store_pb.js";
import { SandboxGoal } from "../../../gen/berth/v1/agent_pb.js";
import { Postponed } from "../../ledger/command.js";
import { isSettled, isWaiting, latestSnapshot, localSnapshot, stateOf } from "../../model/actor.js";
import { metadataOf, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { isConnected } from "../../model/worker.js";
import type { Ledger } from "../ledger.js";
import { isOwedToQueue } from "../queue/tables.js";
import {
  fidelityOfFiles,
  localSnapshotRow,
  noteStore,
  setUpload,
  snapshotRef,
} from "../snapshots/snapshots.js";
import { withGolden } from "../tags/golden-start.js";
import { templateOf } from "../templates/templates.js";
import { assignmentOf, setGoal, workerNamed } from "../workers/assignments.js";
import { finishDelete, finishRevert, markSuspended } from "./endings.js";
import { beginOperation, inFlight, joins, operationOf, STATE_DURING } from "./operations.js";
import { chooseWorker, place, plan, planWithinQuota } from "./placement.js";
import { announce, notReady, transition, withStatus, wrongState } from "./status.js";

// What each lifecycle call does. On a worker with an agent it only begins: the agent's report, or the
// deadline, ends it.

/** A resume by the queue, an evacuation or a pool. Unlike any other, it may take room that is owed to the queue. */
export interface Arranged {
  /** Another is chosen if this one does not fit. */
  readonly worker: string;
  /** The actor has only just stopped running, and so is within its quota. */
  readonly evacuee?: boolean;
  /** The span of the call that waited, in place of the one that has made room. */
  readonly traceparent?: string;
}

export function resumeActor(
  ledger: Ledger,
  actor: Actor,
  allowColdStart = false,
  arranged?: Arranged,
): Actor {
  const obstacle = obstacleToResume(ledger, actor);
  if (obstacle) throw obstacle;
  if (stateOf(actor) !== ActorState.SUSPENDED) return actor;

  const starting = withGolden(ledger, actor);
  const { demand, target } = (arranged?.evacuee ? plan : planWithinQuota)(
    ledger,
    starting,
    allowColdStart,
    (each) => chooseWorker(ledger, actor, each, arranged?.worker ?? latestSnapshot(starting)?.cachedOn),
  );
  if (target instanceof Refusal) throw target;
  const { name } = metadataOf(target);
  if (!arranged && isOwedToQueue(ledger, name)) throw new Postponed((view) => !isOwedToQueue(view, name));
  const placed = place(ledger, starting, target, demand, arranged?.traceparent);
  if (!isSettled(placed)) beginOperation(ledger, placed, Verb.RESUME, allowColdStart);
  return placed;
}

/** What refuses a resume before any worker is considered. */
export function obstacleToResume(ledger: Ledger, actor: Actor): Refusal | undefined {
  const operation = operationOf(ledger, actor);
  if (operation && operation.verb !== Verb.RESUME && operation.verb !== Verb.RESIZE)
    return inFlight(actor, operation);
  return stateOf(actor) === ActorState.CRASHED ? wrongState(actor, "be resumed") : undefined;
}

export function suspendActor(
  ledger: Ledger,
  actor: Actor,
  verb: Verb.SUSPEND | Verb.PAUSE,
  { withoutMemory = false } = {},
): Actor {
  if (joins(ledger, actor, verb)) {
    // The actor was being suspended for idleness. Now somebody wants it suspended whether it is idle or not.
    const joined = assignmentOf(ledger, actor);
    if (joined?.saveOnlyIfIdle) setGoal(ledger, joined, SandboxGoal.SAVED, joined.save);
    return actor;
  }
  if (stateOf(actor) === ActorState.SUSPENDED) {
    const held = verb === Verb.SUSPEND ? localSnapshotRow(ledger, actor) : undefined;
    if (held) return beginUpload(ledger, actor, held);
    return isWaiting(actor) ? markSuspended(ledger, actor, "confirmed") : actor;
  }
  if (stateOf(actor) !== ActorState.RUNNING)
    throw wrongState(actor, `be ${verb === Verb.PAUSE ? "paused" : "suspended"}`);

  const assignment = agentsAssignment(ledger, actor);
  if (!assignment) {
    announce(ledger, "actor suspended", actor);
    return markSuspended(ledger, actor, "confirmed");
  }
  const generation = present(actor.status).lastAssignedGeneration + 1;
  const template = templateOf(ledger, actor);
  const fidelity = withoutMemory
    ? fidelityOfFiles(template)
    : present(template.snapshotConfig).preferredFidelity;
  setGoal(
    ledger,
    assignment,
    SandboxGoal.SAVED,
    snapshotRef(ledger.newUid(), generation, verb === Verb.PAUSE, fidelity),
  );
  beginOperation(ledger, actor, verb);
  const noted = verb === Verb.PAUSE ? actor : noteStore(ledger, actor, assignment.worker);
  const saving = withStatus(noted, { lastAssignedGeneration: generation });
  return transition(
    ledger,
    saving,
    ActorState.SUSPENDING,
    notReady("Saving", `worker ${assignment.worker} is to save it`),
  );
}

export function revertActor(ledger: Ledger, actor: Actor): Actor {
  if (joins(ledger, actor, Verb.REVERT)) return actor;
  if (stateOf(actor) === ActorState.SUSPENDED && !localSnapshot(actor))
    throw wrongState(actor, "be reverted");
  const assignment = agentsAssignment(ledger, actor);
  return assignment
    ? beginStop(ledger, actor, assignment, Verb.REVERT)
    : finishRevert(ledger, actor, "confirmed");
}

export function deleteActor(ledger: Ledger, actor: Actor, anyState: boolean): Actor {
  if (stateOf(actor) === ActorState.DELETING) return actor;
  if (!anyState && !joins(ledger, actor, Verb.DELETE) && stateOf(actor) === ActorState.RUNNING) {
    throw wrongState(actor, "be deleted without any_state", "any_state");
  }
  const assignment = agentsAssignment(ledger, actor);
  if (!assignment) return finishDelete(ledger, actor, "confirmed");
  if (!isConnected(workerNamed(ledger, assignment.worker))) return finishDelete(ledger, actor, "unconfirmed");
  return beginStop(ledger, actor, assignment, Verb.DELETE);
}

/** The actor's assignment, if it is one that an agent acts on. */
function agentsAssignment(ledger: Ledger, actor: Actor): Assignment | undefined {
  const assignment = assignmentOf(ledger, actor);
  return assignment && workerNamed(ledger, assignment.worker).status?.agent ? assignment : undefined;
}

function beginStop(
  ledger: Ledger,
  actor: Actor,
  assignment: Assignment,
  verb: Verb.REVERT | Verb.DELETE,
): Actor {
  setGoal(ledger, assignment, SandboxGoal.STOPPED);
  beginOperation(ledger, actor, verb);
  const stopping = notReady("Stopping", `worker ${assignment.worker} is to stop it`);
  return transition(ledger, actor, STATE_DURING[verb], stopping);
}

function beginUpload(ledger: Ledger, actor: Actor, held: Holding): Actor {
  if (!isConnected(workerNamed(ledger, held.worker))) {
    throw new Refusal(
      "WORKER_DISCONNECTED",
      `the actor is paused on worker ${held.worker}, whose agent is disconnected; retry when it is back, or revert the actor`,
    );
  }
  setUpload(ledger, held, ledger.newUid());
  beginOperation(ledger, actor, Verb.SUSPEND);
  const message = `worker ${held.worker} is to make its snapshot durable`;
  const noted = noteStore(ledger, actor, held.worker);
  return transition(ledger, noted, ActorState.SUSPENDING, notReady("Uploading", message));
}
