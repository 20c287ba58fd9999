import { create } from "@bufbuild/protobuf";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { CheckpointSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { type CheckpointReport, SandboxGoal } from "../../../gen/berth/v1/agent_pb.js";
import { stateOf } from "../../model/actor.js";
import { type Cause, type Observation, trueBecause, withCondition, without } from "../../model/conditions.js";
import { CHECKPOINT, hasFeatures } from "../../model/features.js";
import { actorKey, type Key, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { isConnected } from "../../model/worker.js";
import { inFlight, operationOf, putOff } from "../actors/operations.js";
import { noteKept } from "../actors/state-loss.js";
import { announce, withStatus, wrongState } from "../actors/status.js";
import { ACTORS } from "../actors/tables.js";
import { attachedWorker, type SessionRef } from "../agents/attachment.js";
import { clip } from "../agents/clip.js";
import type { Ledger } from "../ledger.js";
import { save } from "../objects.js";
import { templateOf } from "../templates/templates.js";
import { memberFor } from "../warm-pools/membership.js";
import { assignmentKeyOf, workerNamed } from "../workers/assignments.js";
import { ASSIGNMENTS } from "../workers/tables.js";
import { addSnapshot, fidelityOfFiles, noteStore, snapshotRef } from "./snapshots.js";
import { CHECKPOINTS } from "./tables.js";

// A checkpoint is no operation, so it holds up no other call. A suspend that comes meanwhile takes its place.

export interface Requested {
  readonly actor: Actor;
  /** Undefined if the caller must first wait for another checkpoint, which will not do for it. */
  readonly generation: number | undefined;
}

/** Begins a checkpoint, or joins another caller's if that has a generation above `after`. */
export function requestCheckpoint(ledger: Ledger, actor: Actor, after = Infinity): Requested {
  const obstacle = obstacleToCheckpoint(ledger, actor);
  if (obstacle) throw obstacle;
  const { snapshot, periodic } = ledger.get(CHECKPOINTS, present(assignmentKeyOf(actor))) ?? {};
  if (snapshot)
    return { actor, generation: !periodic && snapshot.generation > after ? snapshot.generation : undefined };
  const begun = begin(ledger, actor, false);
  return { actor: begun, generation: present(begun.status).lastAssignedGeneration };
}

export function reportCheckpoint(ledger: Ledger, session: SessionRef, report: CheckpointReport): boolean {
  attachedWorker(ledger, session);
  const key = { scope: session.worker, name: report.sandboxId };
  const [checkpoint, actor] = [ledger.get(CHECKPOINTS, key), actorOn(ledger, key)];
  if (!actor || checkpoint?.snapshot?.uuid !== report.snapshotUuid) return false;
  const { fidelity, snapshotUri } = report;
  const cause = { reason: report.reason || "Unexplained", message: clip(report.message) };
  if (!snapshotUri) {
    fail(ledger, actor, cause);
    return true;
  }
  announce(ledger, "actor checkpointed", actor);
  const saved = addSnapshot(ledger, actor, { ...checkpoint.snapshot, fidelity }, snapshotUri);
  finish(ledger, checkpoint.periodic ? saved : noteKept(ledger, saved, fidelity, cause));
  return true;
}

/** Gives a checkpoint that has moved more bytes its whole allowance again. */
export function extendCheckpoint(ledger: Ledger, key: Key): void {
  const checkpoint = ledger.get(CHECKPOINTS, key);
  const later =
    checkpoint?.snapshot && putOff(checkpoint, ledger.clock.nowMs + ledger.settings.operationTimeoutMs);
  if (later) ledger.put(CHECKPOINTS, later);
}

/** Sets when a placed actor's next checkpoint begins, if its template has an interval. None is in flight afterwards. */
export function scheduleCheckpoint(ledger: Ledger, actor: Actor): void {
  const key = present(assignmentKeyOf(actor));
  const intervalMs = 1000 * present(templateOf(ledger, actor).snapshotConfig).intervalSeconds;
  const before = ledger.get(CHECKPOINTS, key);
  if (intervalMs > 0) {
    const dueMs = ledger.clock.nowMs + intervalMs;
    ledger.put(CHECKPOINTS, create(CheckpointSchema, { worker: key.scope, sandboxId: key.name, dueMs }));
  } else if (before) {
    ledger.remove(CHECKPOINTS, before);
  }
}

/** Ends a checkpoint whose deadline has passed, or begins the interval's next one. */
export function checkpointDue(ledger: Ledger, key: Key): void {
  const checkpoint = ledger.get(CHECKPOINTS, key);
  if (!checkpoint || checkpoint.dueMs > ledger.clock.nowMs) return;
  const actor = actorOn(ledger, key);
  if (!actor) ledger.remove(CHECKPOINTS, checkpoint);
  else if (checkpoint.snapshot)
    fail(ledger, actor, { reason: "DeadlineExceeded", message: "the checkpoint did not end in time" });
  // A pool's member holds nobody's work, so it needs no checkpoint.
  else if (memberFor(actor) || obstacleToCheckpoint(ledger, actor)) scheduleCheckpoint(ledger, actor);
  else begin(ledger, actor, true);
}

function obstacleToCheckpoint(ledger: Ledger, actor: Actor): Refusal | undefined {
  const operation = operationOf(ledger, actor);
  if (operation) return inFlight(actor, operation);
  if (stateOf(actor) !== ActorState.RUNNING) return wrongState(actor, "be checkpointed");
  const name = present(assignmentKeyOf(actor)).scope;
  const worker = workerNamed(ledger, name);
  if (!hasFeatures(worker, [CHECKPOINT]))
    return new Refusal(
      "AGENT_LACKS_FEATURE",
      `worker ${name} has no agent that takes checkpoints; upgrade its agent, or suspend the actor`,
    );
  return isConnected(worker)
    ? undefined
    : new Refusal(
        "WORKER_DISCONNECTED",
        `the agent of worker ${name} is disconnected; retry when it is back`,
      );
}

function begin(ledger: Ledger, actor: Actor, periodic: boolean): Actor {
  const { scope: worker, name: sandboxId } = present(assignmentKeyOf(actor));
  const template = templateOf(ledger, actor);
  const generation = present(actor.status).lastAssignedGeneration + 1;
  const snapshot = snapshotRef(
    ledger.newUid(),
    generation,
    false,
    periodic ? fidelityOfFiles(template) : present(template.snapshotConfig).preferredFidelity,
  );
  const dueMs = ledger.clock.nowMs + ledger.settings.operationTimeoutMs;
  ledger.put(CHECKPOINTS, create(CheckpointSchema, { worker, sandboxId, snapshot, dueMs, periodic }));
  const noted = withStatus(noteStore(ledger, actor, worker), { lastAssignedGeneration: generation });
  const saving = trueBecause("Checkpointing", {
    reason: "Saving",
    message: `worker ${worker} is to take a snapshot of it`,
  });
  return saveWith(ledger, noted, saving, "Checkpointing");
}

function fail(ledger: Ledger, actor: Actor, cause: Cause): void {
  announce(ledger, "checkpoint failed", actor, cause);
  finish(ledger, actor, trueBecause("CheckpointFailed", cause));
}

function finish(ledger: Ledger, actor: Actor, failure?: Observation): void {
  scheduleCheckpoint(ledger, actor);
  saveWith(ledger, actor, failure, "Checkpointing", "CheckpointFailed");
}

function saveWith(
  ledger: Ledger,
  actor: Actor,
  added: Observation | undefined,
  ...removed: Observation["type"][]
): Actor {
  const others = without(present(actor.status).conditions, ...removed);
  return save(
    ledger,
    ACTORS,
    withStatus(actor, { conditions: added ? withCondition(others, added, ledger.time) : others }),
  );
}

/** Undefined once the run is to be stopped unsaved: a revert must not land on a snapshot that is later than it. */
function actorOn(ledger: Ledger, key: Key): Actor | undefined {
  const assignment = ledger.get(ASSIGNMENTS, key);
  if (!assignment || assignment.goal === SandboxGoal.STOPPED) return undefined;
  return ledger.get(ACTORS, actorKey(present(assignment.booking)));
}
