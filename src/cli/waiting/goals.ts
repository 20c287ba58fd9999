import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { ConditionStatus } from "../../../gen/ateapi/common_pb.js";
import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { conditionOf } from "../../model/conditions.js";
import { workerClass } from "../../model/sandbox-class.js";
import { actors, readinessOf, statusText } from "../kinds/actors.js";
import type { Kind, Resource } from "../kinds/kind.js";
import { workers } from "../kinds/workers.js";

/** A goal is `unreachable` when waiting alone will not bring it about. */
type Progress = "met" | "pending" | "unreachable";

/** What `berth wait` can wait for. */
export interface Goal<T extends Resource = Resource> {
  readonly kind: Kind<T>;
  readonly whenAbsent: Progress;
  progressOf(object: T): Progress;
  describe(object: T): string;
}

const ready: Goal<Actor> = {
  kind: actors,
  whenAbsent: "unreachable",
  progressOf(actor) {
    const readiness = readinessOf(actor);
    if (readiness?.status === ConditionStatus.TRUE) return "met";
    return readiness?.reason === "NoAgent" || hasFailed(actor) ? "unreachable" : "pending";
  },
  describe: statusText,
};

const suspended: Goal<Actor> = {
  kind: actors,
  whenAbsent: "unreachable",
  progressOf(actor) {
    // A suspend that fails leaves a paused actor SUSPENDED, with no durable snapshot of its latest state.
    const stillPaused = readinessOf(actor)?.reason === "Paused" && hasFailed(actor);
    if (actor.status?.state === ActorState.SUSPENDED && !stillPaused) return "met";
    return hasFailed(actor) ? "unreachable" : "pending";
  },
  describe: statusText,
};

const deleted: Goal<Actor> = {
  kind: actors,
  whenAbsent: "met",
  progressOf: () => "pending",
  describe: statusText,
};

const registered: Goal<Worker> = {
  kind: workers,
  whenAbsent: "pending",
  progressOf: (worker) => (workerClass(worker) ? "met" : "pending"),
  describe: ({ metadata }) => `worker ${metadata?.name ?? ""} has not registered`,
};

export const GOALS = { ready, suspended, deleted, registered };

function hasFailed(actor: Actor): boolean {
  return actor.status?.state === ActorState.CRASHED || conditionOf(actor, "OperationFailed") !== undefined;
}
