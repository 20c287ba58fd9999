import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { Ticket, Waiter } from "../../../gen/berth/store/v1/store_pb.js";
import { WAITING } from "../../model/actor.js";
import type { Cause } from "../../model/conditions.js";
import { actorKey, type Key, keyOf, metadataOf, present, refTo } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { minus } from "../../model/size.js";
import { isAmong } from "../../model/taints.js";
import { fromStored, toStored } from "../../scheduler/demand.js";
import { markSuspended } from "../actors/endings.js";
import { type Arranged, resumeActor } from "../actors/lifecycle.js";
import { loosestDemand } from "../actors/placement.js";
import { notReady, subjectOf, transition } from "../actors/status.js";
import { ACTORS } from "../actors/tables.js";
import { recordEvent } from "../events/events.js";
import type { Ledger } from "../ledger.js";
import { requireQuota } from "../quotas/limits.js";
import { isLast, sliceOf } from "../slices.js";
import { dismissSpares } from "../warm-pools/spares.js";
import { isEvacuee, QUEUE, WAITERS } from "./tables.js";
import { isAtHead } from "./waiter-index.js";

// Joining the queue, and leaving it unserved.

const WAITERS_MAX = 50_000;
/** Every change of a worker is held against each waiting shape. */
const SHAPES_WAITING_MAX = 1000;
const TICKETS_PER_WAITER_MAX = 32;

export type NewTicket = Omit<Ticket, "$typeName">;

interface Joining {
  /** The worker that an evacuation has planned for the actor. */
  readonly evacuatingTo?: string;
  /** The caller did not ask to wait, and does so only for a pool's member to stop. */
  readonly onlyAtHead?: boolean;
}

/** Resumes an actor or, if there is no room or quota for it, queues it. */
export function resumeOrQueue(
  ledger: Ledger,
  actor: Actor,
  allowColdStart: boolean,
  ticket: NewTicket,
  { evacuatingTo, onlyAtHead }: Joining = {},
): Actor {
  const arranged = evacuatingTo === undefined ? undefined : { worker: evacuatingTo, evacuee: true };
  const refusal = attemptResume(ledger, actor, allowColdStart, arranged);
  if (!(refusal instanceof Refusal)) return refusal;
  if (!mayPass(refusal)) throw refusal;

  const [before, waiting] = [waiterOf(ledger, actor), ledger.index(QUEUE)];
  const coldAllowed = allowColdStart || (before?.allowColdStart ?? false);
  const demand = loosestDemand(ledger, actor, coldAllowed);
  const tickets = [...(before?.tickets ?? []), { $typeName: "berth.store.v1.Ticket", ...ticket } as const];
  const wasAtHead = before !== undefined && isAtHead(before);
  const atHead =
    wasAtHead ||
    arranged !== undefined ||
    (ledger.settings.fairShare &&
      refusal.reason !== "NO_MATCHING_WORKER" &&
      dismissSpares(ledger, metadataOf(actor).atespace, demand));
  if (onlyAtHead && !atHead) throw refusal;

  const full = before
    ? tickets.length > TICKETS_PER_WAITER_MAX
    : ledger.count(WAITERS) >= WAITERS_MAX || (waiting.shapes >= SHAPES_WAITING_MAX && !waiting.has(demand));
  // An evacuee was running a moment ago, so it is never turned away.
  if (full && !arranged) {
    throw new Refusal(
      "QUEUE_FULL",
      `the queue is full (${WAITERS_MAX} actors of ${SHAPES_WAITING_MAX} shapes, and ${TICKETS_PER_WAITER_MAX} calls for one actor), and ${refusal.message}`,
    );
  }
  if (!before) recordEvent(ledger, "actor queued", subjectOf(actor), refusal);
  const place = before && wasAtHead === atHead ? before.place : waiting.nextPlace(atHead);
  const evacuee = arranged !== undefined || isEvacuee(ledger, actor);
  const { traceparent } = before ?? ledger;
  return wait(ledger, actor, { place, tickets, evacuee, traceparent, allowColdStart: coldAllowed }, refusal);
}

/** After a change to a waiting actor's selector, template or size. It keeps its place. */
export function requeue(ledger: Ledger, actor: Actor): Actor {
  const waiter = waiterOf(ledger, actor);
  if (!waiter) return actor;
  if (waiter.evacuee) {
    // It is placed with no look at the quota, so what it asks for anew is checked here.
    const [was, now] = [fromStored(present(waiter.demand)), loosestDemand(ledger, actor, false)];
    const tolerations = now.tolerations.filter((each) => !isAmong(was.tolerations, each));
    requireQuota(ledger, metadataOf(actor).atespace, { size: minus(now.size, was.size), tolerations });
  }
  const outcome = attemptResume(ledger, actor, waiter.allowColdStart);
  if (!(outcome instanceof Refusal)) return outcome;
  return mayPass(outcome) ? wait(ledger, actor, waiter, outcome) : giveUp(ledger, actor, outcome);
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

function waiterOf(ledger: Ledger, actor: Actor): Waiter | undefined {
  return ledger.get(WAITERS, keyOf(metadataOf(actor)));
}

export function wait(
  ledger: Ledger,
  actor: Actor,
  terms: Pick<Waiter, "place" | "tickets" | "allowColdStart" | "evacuee" | "traceparent">,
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
export function attemptResume(
  ledger: Ledger,
  actor: Actor,
  allowColdStart: boolean,
  arranged?: Arranged,
): Actor | Refusal {
  try {
    return resumeActor(ledger, actor, allowColdStart, arranged);
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

export function giveUp(ledger: Ledger, actor: Actor, { message }: Refusal): Actor {
  return markSuspended(ledger, actor, "confirmed", { reason: "Refused", message });
}

/** Whether waiting could help. */
function mayPass({ reason }: Refusal): boolean {
  return reason === "FLEET_FULL" || reason === "NO_MATCHING_WORKER" || reason === "QUOTA_EXCEEDED";
}

export function expireTickets(ledger: Ledger, key: Key): void {
  // Nobody is left to be told, so the actor says why it does not run, and an evacuation names it.
  const cause = { reason: "DeadlineExceeded", message: "no room came while it waited in the queue" };
  withdraw(ledger, key, ({ dueMs }) => dueMs <= ledger.clock.nowMs, cause);
}
