import { type Command, command, type Ledger } from "../ledger.js";
import { withdrawReplica } from "../queue/queue.js";
import { sliceOf, isLast } from "../slices.js";
import { WORKERS } from "../workers/tables.js";
import { detach } from "./attachment.js";

// Each server holds a lease. When that ends, so do the agent streams and the waits that the server held.

/** Moves the clock up to `nowMs`, and renews a replica's lease. */
export function renewLease(ledger: Ledger, replica: string, nowMs: number): void {
  const now = Math.max(nowMs, ledger.clock.nowMs);
  ledger.clock = { ...ledger.clock, nowMs: now, renewedMs: { ...ledger.clock.renewedMs, [replica]: now } };
}

/** For a command that ties something to a replica, which must then have a lease that can expire. */
export function keepLease(ledger: Ledger, replica: string): void {
  if (replica in ledger.clock.renewedMs) return;
  ledger.clock = { ...ledger.clock, renewedMs: { ...ledger.clock.renewedMs, [replica]: ledger.clock.nowMs } };
}

/** Ends a lease that has run out, unless it has been renewed since `renewedMs`. */
export function expireLease(replica: string, renewedMs: number): Command {
  return command("expire lease", [], (ledger) => {
    if (ledger.clock.renewedMs[replica] === renewedMs)
      endLease(ledger, replica, "the server that held its stream stopped answering");
  });
}

/**
 * Ends a replica's waits for room, and detaches its workers. Their grace runs from its last sign of life. The
 * lease itself goes last, so that if this server stops halfway, another finds it run out and does the rest.
 */
export function endLease(ledger: Ledger, replica: string, why: string): void {
  const { [replica]: sinceMs = ledger.clock.nowMs, ...renewedMs } = ledger.clock.renewedMs;
  const withdrawn = withdrawReplica(ledger, replica);
  const workers = sliceOf(ledger.each(WORKERS), ({ status }) => status?.agent?.replica === replica);
  for (const worker of workers) detach(ledger, worker, why, sinceMs);
  if (withdrawn && isLast(workers)) {
    ledger.clock = { ...ledger.clock, renewedMs };
    return;
  }
  ledger.continueWith(
    command("end lease", [], (later) => {
      if (later.clock.renewedMs[replica] === sinceMs) endLease(later, replica, why);
    }),
  );
}
