import { timestampMs } from "@bufbuild/protobuf/wkt";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import { type Evacuation, type Move, MoveState, type Worker } from "../../../gen/ateapi/worker_pb.js";
import { TimerKind } from "../../../gen/berth/store/v1/store_pb.js";
import { hostOf, latestSnapshot, localSnapshot, stateOf } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { snapshotFeaturesOf } from "../../model/features.js";
import { compareRefs, keyOf, metadataOf, pathOf, present, refTo, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { isConnected } from "../../model/worker.js";
import { operationOf, verbName } from "../actors/operations.js";
import { plan, type Saved } from "../actors/placement.js";
import { resourcesOf } from "../actors/status.js";
import { ACTORS } from "../actors/tables.js";
import type { Ledger } from "../ledger.js";
import { LOCAL_SNAPSHOTS } from "../snapshots/tables.js";
import { templateOf } from "../templates/templates.js";
import { memberFor } from "../warm-pools/membership.js";
import { book, workerNamed } from "../workers/assignments.js";
import { ASSIGNMENTS, FLEET, TIMERS } from "../workers/tables.js";

/** What is to be done with one actor of a worker that is being evacuated. */
export interface PlannedMove {
  readonly actor: Actor;
  readonly action: "move" | "make durable" | "leave";
  /** Waiting would not help, so the evacuation need not wait for it. */
  readonly hopeless?: boolean;
  readonly move: Move;
}

type Terms = Pick<Evacuation, "allowColdStart" | "startTime">;

/** The actors that are running or paused on a worker, in order. */
export function residentsOf(ledger: Ledger, worker: string): Ref[] {
  const all = [
    ...ledger
      .inScope(ASSIGNMENTS, worker)
      .flatMap(({ booking }) => (booking?.releasing ? [] : present(booking?.actor))),
    ...ledger.inScope(LOCAL_SNAPSHOTS, worker).map(({ actor }) => present(actor)),
  ].sort(compareRefs);
  // One that is resuming from a pause has both an assignment and a local snapshot.
  return all.filter((ref, index) => index === 0 || compareRefs(present(all[index - 1]), ref) !== 0);
}

/**
 * Works out where some residents of a draining worker could go now, and changes nothing. Room is counted as
 * taken by those before each, and by the actors that any evacuation is suspending.
 */
export function planEvacuation(
  ledger: Ledger,
  worker: Worker,
  residents: readonly Ref[],
  terms: Terms,
): PlannedMove[] {
  if (residents.length === 0) return [];
  const { name } = metadataOf(worker);
  ledger.need(ACTORS, residents.map(keyOf));
  return besideEvacuees(ledger, (draft, evacuees) =>
    residents.flatMap((ref) => {
      const actor = evacuees.has(pathOf(ref)) ? undefined : draft.get(ACTORS, keyOf(ref));
      // The list may be from an earlier turn.
      const stays = actor && (hostOf(actor) === name || localSnapshot(actor)?.locality === name);
      return stays ? stepFor(draft, worker, actor, terms) : [];
    }),
  );
}

/** The moves of every evacuation whose actors are being saved. */
export function suspendingMoves(ledger: Ledger): { ref: Ref; target: string; allowColdStart: boolean }[] {
  return ledger.inScope(TIMERS, String(TimerKind.EVACUATE)).flatMap((timer) => {
    const { moves, allowColdStart } = present(workerNamed(ledger, timer.worker).status?.evacuation);
    return moves
      .filter(({ state }) => state === MoveState.SUSPENDING)
      .map(({ actor, worker: target }) => ({ ref: present(actor), target, allowColdStart }));
  });
}

/** Rehearses `ask` with room booked for the actors that any evacuation is suspending, and gives it their paths. */
export function besideEvacuees<Result>(
  ledger: Ledger,
  ask: (draft: Ledger, evacuees: ReadonlySet<string>) => Result,
): Result {
  const suspending = suspendingMoves(ledger);
  ledger.need(
    ACTORS,
    suspending.map(({ ref }) => keyOf(ref)),
  );

  return ledger.rehearse((draft) => {
    const evacuees = new Set<string>();
    for (const { ref, target, allowColdStart } of suspending) {
      const actor = draft.get(ACTORS, keyOf(ref));
      // The stored move may be out of date: an actor whose save has failed is a resident again.
      if (!actor || stateOf(actor) !== ActorState.SUSPENDING || !hostOf(actor)) continue;
      evacuees.add(pathOf(ref));
      reserve(draft, actor, allowColdStart, target);
    }
    return ask(draft, evacuees);
  });
}

export function moveOf(actor: Actor, state: MoveState, worker: string, message = ""): Move {
  return { $typeName: "ateapi.Move", actor: refTo(actor), state, worker, message };
}

function stepFor(draft: Ledger, worker: Worker, actor: Actor, terms: Terms): PlannedMove {
  const blocked = (message: string, hopeless = false): PlannedMove => ({
    actor,
    action: "leave",
    hopeless,
    move: moveOf(actor, MoveState.BLOCKED, "", message),
  });
  const planned = (action: PlannedMove["action"], target: string, message = ""): PlannedMove => ({
    actor,
    action,
    move: moveOf(actor, MoveState.PLANNED, target, message),
  });

  if (memberFor(actor)) return planned("leave", "", "its warm pool replaces it");
  const operation = operationOf(draft, actor);
  if (operation) return blocked(`it is in the middle of a ${verbName(operation.verb)}`);
  if (stateOf(actor) === ActorState.CRASHED)
    return blocked("it is CRASHED, with a local snapshot here; revert it", true);
  if (worker.status?.agent && !isConnected(worker)) return blocked("the worker's agent is disconnected");
  const failure = conditionOf(actor, "OperationFailed");
  if (failure && terms.startTime && timestampMs(present(failure.time)) >= timestampMs(terms.startTime)) {
    return blocked(`${failure.reason}: ${failure.message}`, true);
  }
  if (stateOf(actor) === ActorState.SUSPENDED)
    return planned("make durable", "", "it is paused, and its snapshot is made durable");
  const target = reserve(draft, actor, terms.allowColdStart);
  return target instanceof Refusal ? blocked(target.message) : planned("move", metadataOf(target).name);
}

/** Books the room that a running actor would take once it has been saved. */
function reserve(draft: Ledger, actor: Actor, allowColdStart: boolean, preferred?: string): Worker | Refusal {
  const { target } = plan(
    draft,
    actor,
    allowColdStart,
    (demand) => draft.index(FLEET).choose(demand, preferred),
    comingSnapshot(draft, actor),
  );
  if (!(target instanceof Refusal)) book(draft, actor, target, resourcesOf(draft, actor));
  return target;
}

/** What a driver really takes is known from the actor's last snapshot. Without one, memory is assumed if it is asked for. */
function comingSnapshot(ledger: Ledger, actor: Actor): Saved | undefined {
  const source = workerNamed(ledger, present(hostOf(actor)));
  const store = source.status?.agent?.snapshotStore;
  if (store === undefined) return undefined;
  const template = templateOf(ledger, actor);
  return {
    store,
    locality: "",
    fidelity:
      latestSnapshot(actor)?.fidelity ??
      template.snapshotConfig?.preferredFidelity ??
      SnapshotFidelity.MEMORY,
    actorTemplateUid: metadataOf(template).uid,
    sandboxRuntime: actor.status?.workerAssignment?.sandboxRuntime,
    features: snapshotFeaturesOf(source),
  };
}
