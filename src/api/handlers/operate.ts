import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { Sighting } from "../../control/actor-waits.js";
import { stateOf } from "../../domain/actor-status.js";
import { conditionOf } from "../../domain/conditions.js";
import type { Ledger } from "../../domain/ledger.js";
import { operationOf } from "../../domain/operations.js";
import { Refusal } from "../../domain/refusal.js";
import { find } from "../../domain/resources.js";
import { templateClass } from "../../domain/sandbox-class.js";
import { keyOf, pathOf, type Ref } from "../../domain/tables.js";
import { templateOf } from "../../domain/templates.js";
import type { ApiContext, Operation } from "../context.js";
import type { Call } from "../endpoint.js";

/** The stored clock stands still while the store is down, so a wait needs a limit of its own past the deadline. */
const WAIT_SLACK_MS = 60_000;

export interface LifecycleCall {
  readonly operation: Operation;
  readonly actor: Ref;
  readonly noWait?: boolean;
  /** Finds the actor, if that takes more than its name. */
  readonly locate?: (ledger: Ledger) => Actor;
  readonly act: (ledger: Ledger, actor: Actor) => Actor;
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

  function decision(ledger: Ledger): { actor: Actor; remainingMs: number | undefined } {
    const found = request.locate?.(ledger) ?? find(ledger, "actors", request.actor);
    sandboxClass = templateClass(templateOf(ledger, found));
    const actor = request.act(ledger, found);
    const pending = operationOf(ledger, actor);
    return { actor, remainingMs: pending && pending.dueMs - ledger.clock.nowMs };
  }

  try {
    return await waits.watching(key, async (wait) => {
      const { actor, remainingMs } = await writer.decide(decision, [key]);
      if (remainingMs === undefined || request.noWait) return actor;
      return outcome(request, await wait.settled(actor, remainingMs + WAIT_SLACK_MS, call.signal));
    });
  } catch (error) {
    failure = error;
    throw error;
  } finally {
    observer.operated(request.operation, sandboxClass, (performance.now() - start) / 1000, failure);
  }
}

function outcome({ operation, actor: ref }: LifecycleCall, { actor, deleted }: Sighting): Actor {
  const state = deleted ? "deleted" : ActorState[stateOf(actor)];
  const failure = deleted ? undefined : conditionOf(actor, "OperationFailed");
  if (failure) {
    throw new Refusal(
      "OPERATION_FAILED",
      `the ${operation} of actor ${pathOf(ref)} failed and left it ${state}. ${failure.reason}: ${failure.message}`,
      { metadata: { state, cause: failure.reason } },
    );
  }
  if (state === (END_STATES[operation] ?? "SUSPENDED")) return actor;
  throw new Refusal(
    "OPERATION_IN_FLIGHT",
    `another call overtook the ${operation}, and actor ${pathOf(ref)} is ${state}; read it again`,
  );
}

const END_STATES: Partial<Record<Operation, string>> = { resume: "RUNNING", delete: "deleted" };
