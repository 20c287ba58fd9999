import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { TimerKind } from "../../gen/berth/store/v1/store_pb.js";
import type { FleetRecords } from "../scheduler/fleet-records.js";
import { stateOf } from "./actor-status.js";
import { detach, loseWorker } from "./agents.js";
import { unbench } from "./bench.js";
import { hostOf, workerNamed } from "./bookings.js";
import { conditionOf } from "./conditions.js";
import { endRun, rest } from "./endings.js";
import type { Ledger } from "./ledger.js";
import { allowanceMs, verbName } from "./operations.js";
import { type Key, present, TABLES } from "./tables.js";

// There is no leader: every server runs all of this, and whichever comes second finds nothing to do.

/** The rest waits for the next tick, so that timed work leaves room in the queue for calls. */
const DUE_AT_ONCE_MAX = 2000;

export interface Due {
  readonly operations: readonly Key[];
  readonly timers: readonly Key[];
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

/** Detaches a replica's workers. Their grace runs from its last sign of life. */
export function endLease(ledger: Ledger, replica: string, why: string): void {
  const { [replica]: sinceMs = ledger.clock.nowMs, ...renewedMs } = ledger.clock.renewedMs;
  ledger.clock = { ...ledger.clock, renewedMs };
  for (const worker of ledger.fleet.all("workers")) {
    if (worker.status?.agent?.replica === replica) detach(ledger, worker, why, sinceMs);
  }
}

export function dueWork(fleet: FleetRecords, nowMs: number): Due {
  const due = <T extends "operations" | "timers">(table: T): Key[] =>
    fleet
      .all(table)
      .filter(({ dueMs }) => dueMs <= nowMs)
      .slice(0, DUE_AT_ONCE_MAX)
      .map(TABLES[table].keyOf);
  return { operations: due("operations"), timers: due("timers") };
}

/** Settles an actor whose deadline has passed. */
export function expireOperation(ledger: Ledger, key: Key): void {
  const operation = ledger.get("operations", key);
  if (!operation || operation.dueMs > ledger.clock.nowMs) return;
  const actor = present(ledger.get("actors", key));
  const last = present(conditionOf(actor, "Ready"));
  const seconds = allowanceMs(ledger, actor, operation.verb) / 1000;
  const message = `the ${verbName(operation.verb)} did not end within ${seconds} s; last seen ${last.reason}: ${last.message}`;
  const cause = { reason: "DeadlineExceeded", message };
  // Only the upload of a paused actor has no worker, and its local snapshot is still whole.
  if (stateOf(actor) === ActorState.SUSPENDING && hostOf(actor) === undefined)
    rest(ledger, actor, "confirmed", cause);
  else endRun(ledger, actor, "unconfirmed", cause);
}

export function fireTimer(ledger: Ledger, key: Key): void {
  const timer = ledger.get("timers", key);
  if (!timer || timer.dueMs > ledger.clock.nowMs) return;
  ledger.remove("timers", timer);
  (timer.kind === TimerKind.LOSE ? loseWorker : unbench)(ledger, workerNamed(ledger, timer.worker));
}
