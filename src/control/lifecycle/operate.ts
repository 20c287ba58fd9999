import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { Verb } from "../../../gen/berth/store/v1/store_pb.js";
import { allowanceMs, EXTENSION_MS_MAX, operationOf } from "../../domain/actors/operations.js";
import { actorRow, ACTORS } from "../../domain/actors/tables.js";
import { command, type Ledger } from "../../domain/ledger.js";
import { find } from "../../domain/objects.js";
import { templateOf } from "../../domain/templates/templates.js";
import { isSettled, isWaiting, stateOf } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { metadataOf, pathOf, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { templateClass } from "../../model/sandbox-class.js";
import type { ControlPlane } from "../control-plane.js";
import type { ActorChange, ActorWait } from "./actor-waits.js";

/** The stored clock stands still while the store is down, so a wait needs a limit of its own past the deadline. */
const WAIT_SLACK_MS = 60_000;

const END_STATES: Partial<Record<Operation, string>> = {
  resume: "RUNNING",
  resize: "RUNNING",
  delete: "deleted",
};

export type Operation = "create" | "resume" | "suspend" | "pause" | "revert" | "delete" | "resize";
export type ClaimOutcome = "warm" | "cold" | "repeated";

export interface LifecycleObserver {
  /** `error` is undefined for a success, and so is the class of an actor that was never found. */
  operated(operation: Operation, sandboxClass: string | undefined, seconds: number, error: unknown): void;
  claimed(outcome: ClaimOutcome): void;
}

/** What the lifecycle functions need of the server. */
export interface Lifecycle extends Pick<ControlPlane, "writer" | "waits" | "replica" | "fairShare"> {
  readonly observer: LifecycleObserver;
}

/** Its signal is aborted when the caller leaves. It is costly to make, so it is read only for a wait. */
export interface Cancellable {
  readonly signal: AbortSignal;
}

export interface ActorRequest {
  readonly actor: Ref;
  readonly noWait?: boolean;
  /** Finds the actor, if that takes more than its name. */
  readonly locate?: (ledger: Ledger) => Actor;
}

export interface Steps {
  readonly operation: Operation;
  readonly act: (ledger: Ledger, actor: Actor) => Actor;
  /** If `act` may leave the actor in the queue: waits until it has left that. */
  readonly queued?: (wait: ActorWait, actor: Actor) => Promise<ActorChange>;
}

interface Decided {
  /** The actor as the command found it. */
  readonly before: Actor;
  readonly actor: Actor;
  readonly sandboxClass: string;
  /** Whether an operation is in flight that the call must wait for. */
  readonly pending: boolean;
  readonly allowanceMs: number;
}

/** Carries the actor's class out of a command that refuses, for the metrics. */
class RefusedInClass extends Refusal {
  constructor(
    readonly sandboxClass: string,
    { reason, message, details }: Refusal,
  ) {
    super(reason, message, details);
  }
}

/** Runs a lifecycle command, waits for the operation that it began or joined, and times both. */
export async function operate(
  { writer, waits, observer }: Lifecycle,
  request: ActorRequest,
  call: Cancellable,
  steps: Steps,
): Promise<Pick<Decided, "before" | "actor">> {
  const start = performance.now();
  let sandboxClass: string | undefined;
  let failure: unknown;
  try {
    return await waits.watching(request.actor, async (wait) => {
      const decided = await writer.run(
        command(steps.operation, [actorRow(request.actor)], (ledger) => decide(ledger, request, steps)),
      );
      sandboxClass = decided.sandboxClass;
      return { before: decided.before, actor: await settled(wait, decided, request, call, steps) };
    });
  } catch (error) {
    failure = error;
    if (error instanceof RefusedInClass) sandboxClass = error.sandboxClass;
    throw error;
  } finally {
    observer.operated(steps.operation, sandboxClass, (performance.now() - start) / 1000, failure);
  }
}

function decide(ledger: Ledger, request: ActorRequest, steps: Steps): Decided {
  const before = request.locate?.(ledger) ?? find(ledger, ACTORS, request.actor);
  const sandboxClass = templateClass(templateOf(ledger, before));
  try {
    const actor = steps.act(ledger, before);
    const operation = operationOf(ledger, actor);
    // A resize does not wait for a start that it has brought about, nor a resume of a RUNNING actor for a resize.
    const pending =
      steps.operation === "resize"
        ? operation?.verb === Verb.RESIZE
        : operation !== undefined && !isSettled(actor);
    const verb = operation?.verb ?? Verb.RESUME;
    return {
      before,
      actor,
      sandboxClass,
      pending,
      allowanceMs: pending || steps.queued ? allowanceMs(ledger, actor, verb) : 0,
    };
  } catch (error) {
    throw error instanceof Refusal ? new RefusedInClass(sandboxClass, error) : error;
  }
}

async function settled(
  wait: ActorWait,
  decided: Decided,
  { noWait }: ActorRequest,
  call: Cancellable,
  { operation, queued }: Steps,
): Promise<Actor> {
  let { actor } = decided;
  if (queued && isWaiting(actor)) {
    const change = await queued(wait, actor);
    if (change.deleted || stateOf(change.actor) !== ActorState.RESUMING) return outcome(operation, change);
    actor = change.actor;
  } else if (!decided.pending) {
    return actor;
  }
  if (noWait) return actor;
  const change = await wait.movedOn(
    actor,
    decided.allowanceMs + EXTENSION_MS_MAX + WAIT_SLACK_MS,
    call.signal,
  );
  if (change) return outcome(operation, change);
  throw new Refusal(
    "STILL_IN_FLIGHT",
    "the wait ended before the operation, which goes on; call again to join it",
  );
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

function outcome(operation: Operation, { actor, deleted }: ActorChange): Actor {
  const state = deleted ? "deleted" : ActorState[stateOf(requireSuccess(operation, actor))];
  if (state === (END_STATES[operation] ?? "SUSPENDED")) return actor;
  throw new Refusal(
    "OPERATION_IN_FLIGHT",
    `another call overtook the ${operation}, and actor ${pathOf(metadataOf(actor))} is ${state}; read it again`,
  );
}
