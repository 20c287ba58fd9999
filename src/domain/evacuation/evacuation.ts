import { create, equals } from "@bufbuild/protobuf";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import {
  type Evacuation,
  EvacuationSchema,
  EvacuationState,
  type Move,
  MoveState,
  type Worker,
  WorkerState,
} from "../../../gen/ateapi/worker_pb.js";
import { TimerKind, Verb } from "../../../gen/berth/store/v1/store_pb.js";
import { hostOf, isWaiting, stateOf } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { QUEUE_SECONDS_MAX } from "../../model/duration.js";
import { compareRefs, keyOf, metadataOf, pathOf, present, type Ref } from "../../model/refs.js";
import { suspendActor } from "../actors/lifecycle.js";
import { loosestDemand } from "../actors/placement.js";
import { subjectOf } from "../actors/status.js";
import { ACTORS } from "../actors/tables.js";
import { recordEvent } from "../events/events.js";
import { command, type Ledger } from "../ledger.js";
import { resumeOrQueue } from "../queue/queue.js";
import { breachOfQuota } from "../quotas/limits.js";
import { LOCAL_SNAPSHOTS } from "../snapshots/tables.js";
import { workerNamed } from "../workers/assignments.js";
import { announceWorker, saveStatus } from "../workers/status.js";
import { timerKey, TIMERS } from "../workers/tables.js";
import { cancelTimer, setTimer } from "../workers/timers.js";
import { setWorkerState } from "../workers/workers.js";
import { moveOf, planEvacuation, type PlannedMove, residentsOf, suspendingMoves } from "./plan.js";

/** Saving is heavy on a worker's disk, and each of these is an actor that is not serving. */
const MOVES_AT_ONCE_MAX = 16;
/** Over all evacuations. Every plan leaves room for the actors that are being saved, so it costs more for each. */
const SAVES_IN_FLEET_MAX = 512;
/** How many residents one step plans for. */
const PLANNED_PER_STEP_MAX = 64;
/** The worker's record is written whole at each of its changes, so it must stay small. */
const NAMED_MAX = 50;

const UNDER_WAY = new Set([MoveState.SUSPENDING, MoveState.WAITING, MoveState.RESUMING]);

export function beginEvacuation(
  ledger: Ledger,
  ref: Ref,
  timeoutMs: number,
  allowColdStart: boolean,
): Worker {
  const worker = setWorkerState(ledger, ref, WorkerState.DRAINING);
  const before = worker.status?.evacuation;
  const evacuation = create(EvacuationSchema, {
    state: EvacuationState.RUNNING,
    startTime: ledger.time,
    allowColdStart,
    ...(before?.state === EvacuationState.RUNNING && {
      moved: before.moved,
      movedWithLoss: before.movedWithLoss,
      losses: before.losses,
    }),
    moves: before?.moves.filter(({ state }) => UNDER_WAY.has(state)),
  });
  const failed = before?.moves.filter(({ state }) => state === MoveState.FAILED) ?? [];
  ledger.need(
    ACTORS,
    failed.map(({ actor }) => keyOf(present(actor))),
  );
  evacuation.moves.push(...failed.map((move) => retry(ledger, move, evacuation)));
  evacuation.remaining = residentsOf(ledger, ref.name).length;
  setTimer(ledger, ref.name, TimerKind.EVACUATE, ledger.clock.nowMs + timeoutMs);
  saveStatus(ledger, announceWorker(ledger, "worker updated", worker, "evacuating"), { evacuation });
  tendEvacuation(ledger, ref.name);
  return workerNamed(ledger, ref.name);
}

/** A search among a worker's residents for some that can move, which may take several turns. */
interface Search {
  readonly unseen: readonly Ref[];
  /** Those that it has seen, none of which could move. */
  readonly staying: Pick<PlannedMove, "move" | "hopeless">[];
}

/**
 * Takes stock of the moves under way, and begins those that can begin. Each step that writes brings on the next.
 * A "glance" looks at the first few residents only, and otherwise the search goes on until one can move.
 */
export function tendEvacuation(ledger: Ledger, name: string, earlier?: Search | "glance"): void {
  const timer = ledger.get(TIMERS, timerKey(name, TimerKind.EVACUATE));
  if (!timer) return;
  const overdue = timer.dueMs <= ledger.clock.nowMs;
  const stock = takeStock(ledger, name);
  const busy =
    stock.moves.filter(({ state }) => state === MoveState.SUSPENDING || state === MoveState.RESUMING).length +
    ledger.inScope(LOCAL_SNAPSHOTS, name).filter(({ local }) => local?.uploadId).length;
  const leftInFleet = SAVES_IN_FLEET_MAX - suspendingMoves(ledger).length;
  // Any move may fail, and one that the record could not name would never be retried.
  const namesLeft = NAMED_MAX - stock.moves.length;
  const allowed = overdue ? 0 : Math.max(0, Math.min(MOVES_AT_ONCE_MAX - busy, leftInFleet, namesLeft));

  const search = typeof earlier === "object" ? earlier : newSearch(ledger, name, stock);
  const planned = leftInFleet > 0 || overdue ? PLANNED_PER_STEP_MAX : 0;
  const steps = planEvacuation(ledger, workerNamed(ledger, name), search.unseen.slice(0, planned), stock);
  const starting = steps.filter(({ action }) => action !== "leave").slice(0, allowed);
  const unseen = search.unseen.slice(planned);
  const staying = search.staying.concat(
    steps.filter((step) => !starting.includes(step) || step.action === "make durable"),
  );
  if (earlier !== "glance" && allowed > 0 && starting.length === 0 && unseen.length > 0) {
    const rest = { unseen, staying };
    ledger.continueWith(command("tend evacuation", [], (later) => tendEvacuation(later, name, rest)));
    return;
  }

  const moves = [...stock.moves, ...starting.flatMap((step) => carryOut(ledger, step, stock))];
  const underWay = moves.filter(({ state }) => UNDER_WAY.has(state));
  // Past the deadline only what has a deadline of its own is waited for, so that the record ends true.
  const going = overdue
    ? busy > 0
    : underWay.length > 0 ||
      (namesLeft > 0 && (unseen.length > 0 || staying.some(({ hopeless }) => !hopeless)));
  const blocked = staying.flatMap(({ move }): Move | [] => {
    if (move.state === MoveState.BLOCKED) return move;
    return overdue
      ? { ...move, state: MoveState.BLOCKED, worker: "", message: "the time ran out before its turn" }
      : [];
  });
  const named = [...moves, ...blocked.slice(0, NAMED_MAX)];
  const remaining = underWay.length + staying.length + unseen.length;
  const ended = named.length + remaining === 0 ? EvacuationState.COMPLETE : EvacuationState.INCOMPLETE;
  record(ledger, name, { ...stock, state: going ? EvacuationState.RUNNING : ended, remaining, moves: named });
}

/** If there are many residents, the search starts after the latest move. Otherwise it would try the blocked ones first each time. */
function newSearch(ledger: Ledger, name: string, stock: Evacuation): Search {
  const saving = stock.moves
    .filter(({ state }) => state === MoveState.SUSPENDING)
    .map(({ actor }) => present(actor));
  const residents = residentsOf(ledger, name).filter(
    (ref) => !saving.some((each) => compareRefs(each, ref) === 0),
  );
  const latest = workerNamed(ledger, name).status?.evacuation?.moves.findLast(({ state }) =>
    UNDER_WAY.has(state),
  )?.actor;
  const start =
    latest && residents.length > PLANNED_PER_STEP_MAX
      ? residents.findIndex((ref) => compareRefs(ref, latest) > 0)
      : 0;
  return { unseen: residents.slice(start).concat(residents.slice(0, start)), staying: [] };
}

/** Resumes an actor that has just been saved, if an evacuation was what suspended it. */
export function resumeEvacuee(ledger: Ledger, source: Worker, actor: Actor): void {
  const evacuation = source.status?.evacuation;
  const move = savingMove(evacuation, actor);
  if (!evacuation || !move) return;
  recordEvent(ledger, "actor evacuated", subjectOf(actor, metadataOf(source).name));
  resume(ledger, actor, move, evacuation);
}

/** For a caller who asks for the suspend that an evacuation has begun: the actor is then not to be resumed. */
export function callOffMove(ledger: Ledger, actor: Actor): void {
  const host = hostOf(actor);
  if (host === undefined) return;
  const source = workerNamed(ledger, host);
  const evacuation = source.status?.evacuation;
  const move = savingMove(evacuation, actor);
  if (!evacuation || !move) return;
  const moves = evacuation.moves.filter((each) => each !== move);
  saveStatus(ledger, source, { evacuation: { ...evacuation, moves } });
}

function savingMove(evacuation: Evacuation | undefined, actor: Actor): Move | undefined {
  const path = pathOf(metadataOf(actor));
  return evacuation?.moves.find(
    (each) => each.state === MoveState.SUSPENDING && pathOf(present(each.actor)) === path,
  );
}

/** The evacuation with its moves as their actors now stand, less the blocked ones, which are worked out afresh. */
function takeStock(ledger: Ledger, name: string): Evacuation {
  const evacuation = present(workerNamed(ledger, name).status?.evacuation);
  const open = evacuation.moves
    .filter(({ state }) => UNDER_WAY.has(state))
    .map((move) => ({ move, key: keyOf(present(move.actor)) }));
  ledger.need(
    ACTORS,
    open.map(({ key }) => key),
  );
  const moves = evacuation.moves.filter(({ state }) => state === MoveState.FAILED);
  const losses = [...evacuation.losses];
  let { moved, movedWithLoss } = evacuation;
  for (const { move, key } of open) {
    const actor = ledger.get(ACTORS, key);
    const now = actor && progressOf(actor, move, name);
    if (now?.state === MoveState.MOVED) {
      moved++;
      if (now.message && movedWithLoss++ < NAMED_MAX) losses.push(now);
    } else if (now) {
      moves.push(now);
    }
  }
  return { ...evacuation, moved, movedWithLoss, losses, moves };
}

/** Undefined if the actor has stayed, or if somebody else has taken it in hand. */
function progressOf(actor: Actor, move: Move, source: string): Move | undefined {
  const [state, host = ""] = [stateOf(actor), hostOf(actor)];
  if (host === source) return state === ActorState.SUSPENDING ? move : undefined;
  const loss = conditionOf(actor, "StateLost");
  if (state === ActorState.RUNNING)
    return moveOf(actor, MoveState.MOVED, host, loss && `${loss.reason}: ${loss.message}`);
  if (state === ActorState.RESUMING) return moveOf(actor, MoveState.RESUMING, host);
  if (isWaiting(actor)) return moveOf(actor, MoveState.WAITING, "", conditionOf(actor, "Ready")?.message);
  const failure = conditionOf(actor, state === ActorState.CRASHED ? "Ready" : "OperationFailed");
  return failure && moveOf(actor, MoveState.FAILED, "", `${failure.reason}: ${failure.message}`);
}

/** Reopens a failed move, so that its actor is looked at again. One that has crashed must be recovered by its owner. */
function retry(ledger: Ledger, move: Move, evacuation: Evacuation): Move {
  const actor = ledger.get(ACTORS, keyOf(present(move.actor)));
  const failed = actor && stateOf(actor) === ActorState.SUSPENDED && conditionOf(actor, "OperationFailed");
  // It has left the worker, and others may have taken its part of the quota since.
  if (failed && !breachOfQuota(ledger, metadataOf(actor).atespace, loosestDemand(ledger, actor, true)))
    resume(ledger, actor, move, evacuation);
  return { ...move, state: MoveState.RESUMING };
}

function carryOut(ledger: Ledger, { actor, action, move }: PlannedMove, evacuation: Evacuation): Move[] {
  const suspended = suspendActor(ledger, actor, Verb.SUSPEND);
  if (action !== "move") return [];
  if (stateOf(suspended) === ActorState.SUSPENDING) return [{ ...move, state: MoveState.SUSPENDING }];
  // With no agent there is nothing to save, and the move is made in this commit.
  recordEvent(ledger, "actor evacuated", subjectOf(actor));
  return [moveOf(actor, MoveState.RESUMING, hostOf(resume(ledger, suspended, move, evacuation)) ?? "")];
}

/** On the planned worker if that still fits: the policy's choice might be the room that another move counts on. */
function resume(ledger: Ledger, actor: Actor, move: Move, { allowColdStart }: Evacuation): Actor {
  const ticket = { id: "evacuation", replica: "", dueMs: ledger.clock.nowMs + QUEUE_SECONDS_MAX * 1000 };
  return resumeOrQueue(ledger, actor, allowColdStart, ticket, { evacuatingTo: move.worker });
}

function record(ledger: Ledger, name: string, evacuation: Evacuation): void {
  const worker = workerNamed(ledger, name);
  if (equals(EvacuationSchema, present(worker.status?.evacuation), evacuation)) return;
  saveStatus(ledger, worker, { evacuation });
  if (evacuation.state === EvacuationState.RUNNING) return;
  cancelTimer(ledger, name, TimerKind.EVACUATE);
  announceWorker(ledger, "worker updated", worker, `evacuation ${EvacuationState[evacuation.state]}`);
}
