import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { Resources } from "../../../gen/ateapi/common_pb.js";
import { type Assignment, Verb } from "../../../gen/berth/store/v1/store_pb.js";
import { stateOf } from "../../model/actor.js";
import { type Cause, conditionOf, trueBecause, withCondition, without } from "../../model/conditions.js";
import { formatQuantity } from "../../model/quantity.js";
import { metadataOf, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import {
  actorSize,
  CPU_AND_MEMORY,
  describeSize,
  lacks,
  larger,
  minus,
  sameSize,
  type Size,
  toResources,
} from "../../model/size.js";
import { isConnected } from "../../model/worker.js";
import type { Ledger } from "../ledger.js";
import { save } from "../objects.js";
import { requeue } from "../queue/queue.js";
import { requireQuota } from "../quotas/limits.js";
import { assignmentOf, bookedSize, rebook, workerNamed } from "../workers/assignments.js";
import { ASSIGNMENTS, FLEET } from "../workers/tables.js";
import { beginOperation, inFlight, operationOf, settle } from "./operations.js";
import { announce, READY, resourcesOf, withoutResize, withStatus, wrongState } from "./status.js";
import { ACTORS } from "./tables.js";

// While a sandbox may have either of two sizes, the larger of each resource is booked.

export function resizeActor(ledger: Ledger, actor: Actor, asked: Resources): Actor {
  const [current, given] = [actorSize(resourcesOf(ledger, actor)), actorSize(asked)];
  const size: Size = { ...current, cpu: given.cpu || current.cpu, memory: given.memory || current.memory };
  const operation = operationOf(ledger, actor);
  if (operation && !(operation.verb === Verb.RESIZE && sameSize(size, current)))
    throw inFlight(actor, operation);
  if (stateOf(actor) === ActorState.CRASHED) throw wrongState(actor, "be resized");
  if (sameSize(size, current)) return actor;

  const resources = toResources(size);
  const resized = withStatus(actor, { desiredResources: resources });
  const assignment = assignmentOf(ledger, actor);
  if (!assignment) return requeue(ledger, save(ledger, ACTORS, announced(ledger, resized)));

  const growth = minus(size, bookedSize(assignment));
  requireQuota(ledger, metadataOf(actor).atespace, { size: growth, tolerations: [] });
  checkRoom(ledger, assignment, growth);
  const worker = workerNamed(ledger, assignment.worker);
  if (!worker.status?.agent) {
    rebook(ledger, assignment, resources);
    return save(ledger, ACTORS, withStatus(announced(ledger, resized), { appliedResources: resources }));
  }
  if (!isConnected(worker)) {
    throw new Refusal(
      "WORKER_DISCONNECTED",
      `the agent of worker ${assignment.worker} is disconnected; retry when it is back`,
    );
  }
  rebook(
    ledger,
    requestSize(ledger, assignment, resources),
    toResources(larger(bookedSize(assignment), size)),
  );
  beginOperation(ledger, actor, Verb.RESIZE);
  const resizing = trueBecause("Resizing", {
    reason: "Applying",
    message: `worker ${assignment.worker} is to resize it`,
  });
  const conditions = withCondition(
    without(present(actor.status).conditions, "OperationFailed"),
    resizing,
    ledger.time,
  );
  return save(ledger, ACTORS, withStatus(resized, { appliedResources: toResources(current), conditions }));
}

/** The agent's answer. `error` is empty if the sandbox now has the size that it was told. */
export function finishResize(ledger: Ledger, actor: Actor, assignment: Assignment, error: string): void {
  const { resources, bookedBefore } = present(assignment.resize);
  const resizing = conditionOf(actor, "Resizing") !== undefined;
  // With nothing in flight this was a rollback. If that failed too, the larger booking must stand.
  if (error && !resizing) return;
  rebook(ledger, { ...assignment, resize: undefined }, error ? bookedBefore : resources);
  if (!resizing) return;
  if (error) rollBack(ledger, actor, { reason: "ResizeFailed", message: error });
  else
    settle(
      ledger,
      withStatus(announced(ledger, actor), { appliedResources: resources }),
      ActorState.RUNNING,
      READY,
    );
}

/** Nobody knows which size the sandbox has, so the agent is told the old one, and the booking waits for its answer. */
export function abandonResize(ledger: Ledger, actor: Actor, cause: Cause): void {
  ledger.put(
    ASSIGNMENTS,
    requestSize(ledger, present(assignmentOf(ledger, actor)), actor.status?.appliedResources),
  );
  rollBack(ledger, actor, cause);
}

function rollBack(ledger: Ledger, actor: Actor, cause: Cause): void {
  announce(ledger, "operation failed", actor, cause);
  settle(ledger, withoutResize(ledger, actor), ActorState.RUNNING, READY, cause);
}

function requestSize(ledger: Ledger, assignment: Assignment, resources: Resources | undefined): Assignment {
  const bookedBefore = assignment.booking?.resources;
  return {
    ...assignment,
    resize: { $typeName: "berth.store.v1.Resize", id: ledger.newUid(), resources, bookedBefore },
  };
}

function checkRoom(ledger: Ledger, assignment: Assignment, growth: Size): void {
  const { free } = present(ledger.index(FLEET).candidate(assignment.worker));
  const short = CPU_AND_MEMORY.filter((name) => lacks(free, growth, name)).map(
    (name) =>
      `${formatQuantity(name, growth[name])} more ${name} where ${formatQuantity(name, free[name] > 0n ? free[name] : 0n)} is free`,
  );
  if (short.length === 0) return;
  throw new Refusal(
    "RESIZE_DOES_NOT_FIT",
    `on worker ${assignment.worker} the actor would need ${short.join(", and ")}; make room there, or suspend the actor, resize it and resume it`,
  );
}

function announced(ledger: Ledger, actor: Actor): Actor {
  announce(ledger, "actor resized", actor, describeSize(actorSize(actor.status?.desiredResources)));
  return actor;
}
