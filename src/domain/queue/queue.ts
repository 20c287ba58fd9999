import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { type Ticket, TimerKind, type Waiter } from "../../../gen/berth/store/v1/store_pb.js";
import { WorkerStanding } from "../../../gen/berth/v1/survey_pb.js";
import { WAITING } from "../../model/actor.js";
import { hasFreeSlot } from "../../model/candidate.js";
import type { Cause } from "../../model/conditions.js";
import { actorKey, type Key, keyOf, metadataOf, present, refTo } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { toStored, type Demand } from "../../scheduler/demand.js";
import { noPlacement } from "../../scheduler/explanation.js";
import { markSuspended } from "../actors/endings.js";
import { resumeActor } from "../actors/lifecycle.js";
import { loosestDemand } from "../actors/placement.js";
import { notReady, transition } from "../actors/status.js";
import { ACTORS } from "../actors/tables.js";
import type { Ledger } from "../ledger.js";
import { sliceOf, isLast, SLICE_MAX } from "../slices.js";
import { FLEET } from "../workers/tables.js";
import { continueJob } from "../workers/timers.js";
import { QUEUE, WAITERS } from "./tables.js";
import type { ShapeQueue } from "./waiter-index.js";

// A waiter is served by the commit that makes room for it or, if there are too many for one commit, the room is
// marked as owed to the queue. So a call that finds other room has passed nobody who could have used it.

const WAITERS_MAX = 50_000;
/** Every change of a worker is held against each waiting shape. */
const SHAPES_WAITING_MAX = 1000;
const TICKETS_PER_WAITER_MAX = 32;

export type NewTicket = Omit<Ticket, "$typeName">;

/** Resumes an actor or, if no worker fits, queues it. A ticket with no replica is an evacuee's, and goes to the head. */
export function resumeOrQueue(
  ledger: Ledger,
  actor: Actor,
  allowColdStart: boolean,
  ticket: NewTicket,
  preferred?: string,
): Actor {
  const refusal = attemptResume(ledger, actor, allowColdStart, preferred);
  if (!(refusal instanceof Refusal)) return refusal;
  if (!lacksRoom(refusal)) throw refusal;

  const before = waiterOf(ledger, actor);
  const waiting = ledger.index(QUEUE);
  const coldAllowed = allowColdStart || (before?.allowColdStart ?? false);
  const tickets = [...(before?.tickets ?? []), { $typeName: "berth.store.v1.Ticket", ...ticket } as const];
  // An evacuee was running a moment ago, so it is never turned away.
  const evacuee = ticket.replica === "";
  const full = before
    ? tickets.length > TICKETS_PER_WAITER_MAX
    : ledger.count(WAITERS) >= WAITERS_MAX ||
      (waiting.shapes >= SHAPES_WAITING_MAX && !waiting.has(loosestDemand(ledger, actor, coldAllowed)));
  if (full && !evacuee) {
    throw new Refusal(
      "QUEUE_FULL",
      `the queue is full (${WAITERS_MAX} actors of ${SHAPES_WAITING_MAX} shapes, and ${TICKETS_PER_WAITER_MAX} calls for one actor), and ${refusal.message}`,
    );
  }
  const place = before?.place ?? waiting.nextPlace(evacuee);
  return wait(ledger, actor, { place, tickets, allowColdStart: coldAllowed }, refusal);
}

/** After a change to a waiting actor's selector or template. It keeps its place. */
export function requeue(ledger: Ledger, actor: Actor): Actor {
  const waiter = waiterOf(ledger, actor);
  if (!waiter) return actor;
  const outcome = attemptResume(ledger, actor, waiter.allowColdStart);
  if (!(outcome instanceof Refusal)) return outcome;
  return lacksRoom(outcome) ? wait(ledger, actor, waiter, outcome) : giveUp(ledger, actor, outcome);
}

/** Takes tickets back, and with the last of them the actor out of the queue. False if it held none of them. */
export function withdraw(
  ledger: Ledger,
  key: Key,
  ends: (ticket: Ticket) => boolean,
  failure?: Cause,
): boolean {
  const waiter = ledger.get(WAITERS, key);
  if (!waiter?.tickets.some(ends)) return false;
  const tickets = waiter.tickets.filter((ticket) => !ends(ticket));
  if (tickets.length > 0) ledger.put(WAITERS, { ...waiter, tickets });
  else markSuspended(ledger, present(ledger.get(ACTORS, key)), "confirmed", failure);
  return true;
}

/** Takes back a slice of a replica's tickets. True if that was all. */
export function withdrawReplica(ledger: Ledger, replica: string): boolean {
  const ends = (ticket: Ticket): boolean => ticket.replica === replica;
  const keys = sliceOf(ledger.each(WAITERS), ({ tickets }) => tickets.some(ends)).map(actorKey);
  ledger.need(ACTORS, keys);
  for (const key of keys) withdraw(ledger, key, ends);
  return isLast(keys);
}

/** Places the waiters that these workers, which have just changed, now have room for. */
export function serveWaiters(ledger: Ledger, workers: readonly string[]): void {
  for (const worker of serveSlice(ledger, workers))
    continueJob(ledger, worker, TimerKind.SERVE_QUEUE, serveFrom);
}

export function serveFrom(ledger: Ledger, worker: Worker): boolean {
  return serveSlice(ledger, [metadataOf(worker).name]).length === 0;
}

/** Returns those of the workers that still have room for a waiter. */
function serveSlice(ledger: Ledger, workers: readonly string[]): string[] {
  const [fleet, queue] = [ledger.index(FLEET), ledger.index(QUEUE)];
  const open = workers.filter((name) => hasFreeSlot(fleet.candidate(name)?.standing ?? WorkerStanding.FULL));
  if (open.length === 0) return [];
  const fits = (demand: Demand): boolean => fleet.chooseAmong(open, demand) !== undefined;
  for (let served = 0; ; served++) {
    const first = queue.firstFitting(fits);
    if (!first) return [];
    const waiter = present(first.waiters[0]);
    const key = actorKey(waiter);
    // One fetch for the slice. A waiter that it did not foresee is left for the next.
    if (served === 0) ledger.need(ACTORS, [key], () => queue.earliestFitting(fits, SLICE_MAX).map(actorKey));
    if (served === SLICE_MAX || !ledger.isLoaded(ACTORS, key))
      return open.filter((name) =>
        queue.firstFitting((demand) => fleet.chooseAmong([name], demand) !== undefined),
      );
    const actor = present(ledger.get(ACTORS, key));
    const target = metadataOf(present(fleet.chooseAmong(open, first.demand))).name;
    const outcome = attemptResume(ledger, actor, waiter.allowColdStart, target);
    if (outcome instanceof Refusal) giveUp(ledger, actor, outcome);
  }
}

/** Updates why these actors wait. NO_MATCHING_WORKER becomes FLEET_FULL, for one, once a matching worker has come and filled up. */
export function refreshReasons(ledger: Ledger, { demand, waiters }: ShapeQueue): void {
  const refusal = noPlacement(demand, ledger.index(FLEET).tally(demand));
  const stale = sliceOf(waiters, ({ reason }) => reason !== refusal.reason);
  ledger.need(ACTORS, stale.map(actorKey));
  for (const waiter of stale) wait(ledger, present(ledger.get(ACTORS, actorKey(waiter))), waiter, refusal);
}

function waiterOf(ledger: Ledger, actor: Actor): Waiter | undefined {
  return ledger.get(WAITERS, keyOf(metadataOf(actor)));
}

function wait(
  ledger: Ledger,
  actor: Actor,
  terms: Pick<Waiter, "place" | "tickets" | "allowColdStart">,
  why: Refusal,
): Actor {
  // Before the row is written, since every transition takes an actor out of the queue.
  const waiting = transition(ledger, actor, ActorState.SUSPENDED, notReady(WAITING, why.message));
  const demand = toStored(loosestDemand(ledger, actor, terms.allowColdStart));
  ledger.put(WAITERS, {
    ...terms,
    $typeName: "berth.store.v1.Waiter",
    actor: refTo(actor),
    reason: why.reason,
    demand,
  });
  return waiting;
}

/** A refused resume has written nothing. */
function attemptResume(
  ledger: Ledger,
  actor: Actor,
  allowColdStart: boolean,
  preferred?: string,
): Actor | Refusal {
  try {
    return resumeActor(ledger, actor, allowColdStart, preferred);
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

function giveUp(ledger: Ledger, actor: Actor, { message }: Refusal): Actor {
  return markSuspended(ledger, actor, "confirmed", { reason: "Refused", message });
}

function lacksRoom({ reason }: Refusal): boolean {
  return reason === "FLEET_FULL" || reason === "NO_MATCHING_WORKER";
}

export function expireTickets(ledger: Ledger, key: Key): void {
  // Nobody is left to be told, so the actor says why it does not run, and an evacuation names it.
  const cause = { reason: "DeadlineExceeded", message: "no room came while it waited in the queue" };
  withdraw(ledger, key, ({ dueMs }) => dueMs <= ledger.clock.nowMs, cause);
}
