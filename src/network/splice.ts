import type { Socket } from "node:net";
import type { Duplex } from "node:stream";

/**
 * How long an answer may pause once the caller has finished sending. Such a caller looks the same as one that has
 * closed, so without a limit a workload that never closes its sockets would use up its sandbox's connections.
 */
export const ANSWER_PAUSE_MS_MAX = 60_000;

/**
 * Joins a caller to a connection that leads to a workload. Either may finish sending first, and a slow reader
 * slows the writer. If the workload's side breaks, `reset` is called, so that the caller cannot take half an
 * answer for a whole one. A TLS socket needs a `reset` of its own.
 */
export function splice(
  caller: Socket,
  workload: Duplex,
  reset = (): unknown => caller.resetAndDestroy(),
): void {
  caller.allowHalfOpen = workload.allowHalfOpen = true;
  caller.on("error", () => undefined);
  workload.on("error", () => resetAfterWrites(caller, reset));
  if (caller.destroyed) return void workload.destroy();
  if (workload.destroyed) {
    resetAfterWrites(caller, reset);
    return;
  }
  workload.once("close", () => {
    if (!workload.errored) caller.destroySoon();
  });
  if (caller.readableEnded) limitPauses(workload, caller);
  else caller.once("end", () => limitPauses(workload, caller));
  // After an orderly end, the last of what the caller sent may still be on its way in.
  caller.once("close", (failed) => {
    if (caller.readableEnded && !failed) workload.resume();
    else workload.destroy();
  });
  caller.pipe(workload).pipe(caller);
  // A pipe counts only bytes, and thousands of one-byte writes take far more memory than their bytes.
  workload.on("data", () => {
    if (caller.writableLength === 0 || caller.writableNeedDrain || !caller.writable) return;
    workload.pause();
    caller.write("", () => workload.resume());
  });
}

function resetAfterWrites(caller: Socket, reset: () => unknown): void {
  // The caller has had the whole answer, or has gone.
  if (!caller.writable) caller.destroySoon();
  else caller.write("", () => caller.destroyed || reset());
  // Discard its input, since a caller that is blocked in sending may never get to read.
  caller.unpipe().resume();
}

function limitPauses(workload: Duplex, caller: Socket): void {
  if (workload.destroyed) return;
  const timer = setTimeout(() => {
    // A pause that a slow reader causes does not count.
    if (caller.writableNeedDrain) timer.refresh();
    else workload.destroy(new Error("the answer paused for too long"));
  }, ANSWER_PAUSE_MS_MAX);
  workload.on("data", () => timer.refresh()).once("close", () => clearTimeout(timer));
}
