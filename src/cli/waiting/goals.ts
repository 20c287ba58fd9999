import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { ConditionStatus } from "../../../gen/ateapi/common_pb.js";
import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { conditionOf } from "../../model/conditions.js";
import { actors, readinessOf, standingText } from "../kinds/actors.js";
import type { Kind, Resource } from "../kinds/kind.js";
import { classOfWorker, workers } from "../kinds/workers.js";

/** A goal is `lost` when waiting alone will not bring it about. */
type Verdict = "met" | "pending" | "lost";

/** What `berth wait` can wait for. */
export interface Goal<T extends Resource = Resource> {
  readonly kind: Kind<T>;
  readonly whenAbsent: Verdict;
  judge(object: T): Verdict;
  standing(object: T): string;
}

const ready: Goal<Actor> = {
  kind: actors,
  whenAbsent: "lost",
  judge(actor) {
    const readiness = readinessOf(actor);
    if (readiness?.status === ConditionStatus.TRUE) return "met";
    return readiness?.reason === "NoAgent" || hasFailed(actor) ? "lost" : "pending";
  },
  standing: standingText,
};

const suspended: Goal<Actor> = {
  kind: actors,
  whenAbsent: "lost",
  judge(actor) {
    // A suspend that fails leaves a paused actor SUSPENDED, with no durable snapshot of its latest state.
    const stillPaused = readinessOf(actor)?.reason === "Paused" && hasFailed(actor);
    if (actor.status?.state === ActorState.SUSPENDED && !stillPaused) return "met";
    return hasFailed(actor) ? "lost" : "pending";
  },
  standing: standingText,
};

const deleted: Goal<Actor> = {
  kind: actors,
  whenAbsent: "met",
  judge: () => "pending",
  standing: standingText,
};

const registered: Goal<Worker> = {
  kind: workers,
  whenAbsent: "pending",
  judge: (worker) => (classOfWorker(worker) ? "met" : "pending"),
  standing: ({ metadata }) => `worker ${metadata?.name ?? ""} has not registered`,
};

export const GOALS = { ready, suspended, deleted, registered };

function hasFailed(actor: Actor): boolean {
  return actor.status?.state === ActorState.CRASHED || conditionOf(actor, "OperationFailed") !== undefined;
}
