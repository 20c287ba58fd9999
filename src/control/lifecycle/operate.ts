import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { Verb } from "../../../gen/berth/store/v1/store_pb.js";
import type { ApiContext, Operation } from "../../api/context.js";
import type { Call } from "../../api/endpoint.js";
import { allowanceMs, EXTENSION_MS_MAX, operationOf } from "../../domain/actors/operations.js";
import type { Ledger } from "../../domain/ledger.js";
import { find } from "../../domain/objects.js";
import { templateOf } from "../../domain/templates/templates.js";
import { isSettled, isWaiting, stateOf } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { keyOf, metadataOf, pathOf, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { templateClass } from "../../model/sandbox-class.js";
import type { ActorWait, Sighting } from "./actor-waits.js";

/** The stored clock stands still while the store is down, so a wait needs a limit of its own past the deadline. */
const WAIT_SLACK_MS = 60_000;

const END_STATES: Partial<Record<Operation, string>> = {
  resume: "RUNNING",
  resize: "RUNNING",
  delete: "deleted",
};

export interface LifecycleCall {
  readonly operation: Operation;
  readonly actor: Ref;
  readonly noWait?: boolean;
  /** Finds the actor, if that takes more than its name. */
  readonly locate?: (ledger: Ledger) => Actor;
  readonly act: (ledger: Ledger, actor: Actor) => Actor;
  /** If `act` may leave the actor in the queue: waits until it has left that. */
  readonly queued?: (wait: ActorWait, actor: Actor) => Promise<Sighting>;
}

/** Runs a lifecycle decision, waits for the operation that it began or joined, and times both. */
export async function operate(
  { writer, waits, observer }: ApiContext,
  call: Call,
  request: LifecycleCall,
): Promise<Actor> {
  const start = performance.now();
  const key = keyOf(request.actor);
  let sandboxClass: string | undefined;
  let failure: unknown;

  function decide(
    ledger: Ledger,
    openWait: () => void,
  ): { actor: Actor; pending: boolean; allowanceMs: number } {
    const found = request.locate?.(ledger) ?? find(ledger, "actors", request.actor);
    sandboxClass = templateClass(templateOf(ledger, found));
    const actor = request.act(ledger, found);
    const operation = operationOf(ledger, actor);
    // A resize waits for no start that it has brought about, and a resume of a RUNNING actor for no resize.
    const pending =
      request.operation === "resize"
        ? operation?.verb === Verb.RESIZE
        : operation !== undefined && !isSettled(actor);
    if (pending || request.queued) openWait();
    return {
      actor,
      pending,
      allowanceMs: pending || request.queued ? allowanceMs(ledger, actor, operation?.verb ?? Verb.RESUME) : 0,
    };
  }

  async function run(wait: ActorWait, openWait: () => void): Promise<Actor> {
    const decided = await writer.decide((ledger) => decide(ledger, openWait), [key]);
    let { actor } = decided;
    if (request.queued && isWaiting(actor)) {
      const sighting = await request.queued(wait, actor);
      if (sighting.deleted || stateOf(sighting.actor) !== ActorState.RESUMING)
        return outcome(request.operation, sighting);
      actor = sighting.actor;
    } else if (!decided.pending) {
      return actor;
    }
    if (request.noWait) return actor;
    const sighting = await wait.movedOn(
      actor,
      decided.allowanceMs + EXTENSION_MS_MAX + WAIT_SLACK_MS,
      call.signal,
    );
    if (sighting) return outcome(request.operation, sighting);
    throw new Refusal(
      "STILL_IN_FLIGHT",
      "the wait ended before the operation, which goes on; call again to join it",
    );
  }

  try {
    return await waits.watching(key, run);
  } catch (error) {
    failure = error;
    throw error;
  } finally {
    observer.operated(request.operation, sandboxClass, (performance.now() - start) / 1000, failure);
  }
}

/** The actor, unless it says that the operation failed. */
export function requireSuccess(operation: Operation, actor: Actor): Actor {
  const failure = conditionOf(actor, "OperationFailed");
  if (!failure) return actor;
  const state = ActorState[stateOf(actor)];
  throw new Refusal(
    "OPERATION_FAILED",
    `the ${operation} of actor ${pathOf(metadataOf(actor))} failed and left it ${state}. ${failure.reason}: ${failure.message}`,
    { metadata: { state, cause: failure.reason } },
  );
}

function outcome(operation: Operation, { actor, deleted }: Sighting): Actor {
  const state = deleted ? "deleted" : ActorState[stateOf(requireSuccess(operation, actor))];
  if (state === (END_STATES[operation] ?? "SUSPENDED")) return actor;
  throw new Refusal(
    "OPERATION_IN_FLIGHT",
    `another call overtook the ${operation}, and actor ${pathOf(metadataOf(actor))} is ${state}; read it again`,
  );
}
