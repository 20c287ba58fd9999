import type { Ledger } from "../ledger.js";
import { withdrawReplica } from "../queue/queue.js";
import { WORKERS } from "../workers/tables.js";
import { detach } from "./attachment.js";

// Each server holds a lease. When that ends, so do the agent streams and the waits that the server held.

/** Moves the clock up to `nowMs`, renews a replica's lease, and ends the leases that have run out. */
export function renewLease(ledger: Ledger, replica: string, nowMs: number, leaseMs: number): void {
  const now = Math.max(nowMs, ledger.clock.nowMs);
  ledger.clock = { ...ledger.clock, nowMs: now, renewedMs: { ...ledger.clock.renewedMs, [replica]: now } };
  for (const [other, renewedMs] of Object.entries(ledger.clock.renewedMs)) {
    if (renewedMs + leaseMs < now)
      endLease(ledger, other, "the server that held its stream stopped answering");
  }
}

/** For a command that ties something to a replica, which must then have a lease that can expire. */
export function keepLease(ledger: Ledger, replica: string): void {
  if (replica in ledger.clock.renewedMs) return;
  ledger.clock = { ...ledger.clock, renewedMs: { ...ledger.clock.renewedMs, [replica]: ledger.clock.nowMs } };
}

/** Ends a replica's waits for room, and detaches its workers. Their grace runs from its last sign of life. */
export function endLease(ledger: Ledger, replica: string, why: string): void {
  const { [replica]: sinceMs = ledger.clock.nowMs, ...renewedMs } = ledger.clock.renewedMs;
  ledger.clock = { ...ledger.clock, renewedMs };
  withdrawReplica(ledger, replica);
  for (const worker of ledger.all(WORKERS)) {
    if (worker.status?.agent?.replica === replica) detach(ledger, worker, why, sinceMs);
  }
}
