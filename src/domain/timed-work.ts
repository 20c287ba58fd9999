import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { TimerKind, Verb } from "../../gen/berth/store/v1/store_pb.js";
import type { FleetRecords } from "../ledger/memory.js";
import { hostOf, stateOf } from "../model/actor.js";
import { conditionOf } from "../model/conditions.js";
import { type Key, present } from "../model/refs.js";
import { endRun, rest } from "./actors/endings.js";
import { allowanceMs, verbName } from "./actors/operations.js";
import { abandonResize } from "./actors/resize.js";
import { detach, loseWorker } from "./agents/attachment.js";
import { unbench } from "./agents/benching.js";
import type { Ledger } from "./ledger.js";
import { withdraw, withdrawReplica } from "./queue/queue.js";
import { type Records, TABLES } from "./tables.js";
import { workerNamed } from "./workers/assignments.js";

// There is no leader: every server runs all of this, and whichever comes second finds nothing to do.

/** The rest waits for the next tick, so that timed work leaves room in the queue for calls. */
const DUE_AT_ONCE_MAX = 2000;

export interface Due {
  readonly operations: readonly Key[];
  readonly timers: readonly Key[];
  readonly waiters: readonly Key[];
  readonly questions: readonly Key[];
}

/** Moves the clock up to `nowMs`, renews a replica's lease, and ends the leases that have run out. */
export function renewLease(ledger: Ledger, replica: string, nowMs: number, leaseMs: number): void {
  const now = Math.max(nowMs, ledger.clock.nowMs);
  ledger.clock = { ...ledger.clock, nowMs: now, renewedMs: { ...ledger.clock.renewedMs, [replica]: now } };
  for (const [other, renewedMs] of Object.entries(ledger.clock.renewedMs)) {
    if (renewedMs + leaseMs < now)
      endLease(ledger, other, "the server that held its stream stopped answering");
  }
}

/** For a decision that ties something to a replica, which must then have a lease that can expire. */
export function keepLease(ledger: Ledger, replica: string): void {
  if (replica in ledger.clock.renewedMs) return;
  ledger.clock = { ...ledger.clock, renewedMs: { ...ledger.clock.renewedMs, [replica]: ledger.clock.nowMs } };
}

/** Ends a replica's waits for room, and detaches its workers. Their grace runs from its last sign of life. */
export function endLease(ledger: Ledger, replica: string, why: string): void {
  const { [replica]: sinceMs = ledger.clock.nowMs, ...renewedMs } = ledger.clock.renewedMs;
  ledger.clock = { ...ledger.clock, renewedMs };
  withdrawReplica(ledger, replica);
  for (const worker of ledger.fleet.all("workers")) {
    if (worker.status?.agent?.replica === replica) detach(ledger, worker, why, sinceMs);
  }
}

/** Grace periods count as `reprieveMs` longer than they were set. */
export function dueWork(fleet: FleetRecords, nowMs: number, reprieveMs: number): Due {
  const due = <T extends keyof Due>(table: T, isDue: (record: Records[T]) => boolean): Key[] =>
    fleet.all(table).filter(isDue).slice(0, DUE_AT_ONCE_MAX).map(TABLES[table].keyOf);
  const passed = ({ dueMs }: { dueMs: number }): boolean => dueMs <= nowMs;
  return {
    questions: due("questions", passed),
    operations: due("operations", passed),
    // An evacuation reads its own timer.
    timers: due(
      "timers",
      ({ kind, dueMs }) =>
        kind !== TimerKind.EVACUATE && dueMs + (kind === TimerKind.LOSE ? reprieveMs : 0) <= nowMs,
    ),
    waiters: due("waiters", ({ tickets }) => tickets.some(passed)),
  };
}

export function expireTickets(ledger: Ledger, key: Key): void {
  // Nobody is left to be told, so the actor says why it does not run, and an evacuation names it.
  const cause = { reason: "DeadlineExceeded", message: "no room came while it waited in the queue" };
  withdraw(ledger, key, ({ dueMs }) => dueMs <= ledger.clock.nowMs, cause);
}

/** Settles an actor whose deadline has passed. */
export function expireOperation(ledger: Ledger, key: Key): void {
  const operation = ledger.get("operations", key);
  if (!operation || operation.dueMs > ledger.clock.nowMs) return;
  const actor = present(ledger.get("actors", key));
  const last = present(conditionOf(actor, "Resizing") ?? conditionOf(actor, "Ready"));
  const seconds = (allowanceMs(ledger, actor, operation.verb) + Math.round(operation.extendedMs)) / 1000;
  const message = `the ${verbName(operation.verb)} did not end within ${seconds} s; last seen ${last.reason}: ${last.message}`;
  const cause = { reason: "DeadlineExceeded", message };
  if (operation.verb === Verb.RESIZE) abandonResize(ledger, actor, cause);
  // Only the upload of a paused actor has no worker, and its local snapshot is still whole.
  else if (stateOf(actor) === ActorState.SUSPENDING && hostOf(actor) === undefined)
    rest(ledger, actor, "confirmed", cause);
  else endRun(ledger, actor, "unconfirmed", cause);
}

export function fireTimer(ledger: Ledger, key: Key): void {
  const timer = ledger.get("timers", key);
  if (!timer || timer.dueMs > ledger.clock.nowMs) return;
  ledger.remove("timers", timer);
  (timer.kind === TimerKind.LOSE ? loseWorker : unbench)(ledger, workerNamed(ledger, timer.worker));
}
