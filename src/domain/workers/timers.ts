import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { TimerKind } from "../../../gen/berth/store/v1/store_pb.js";
import { type Command, command, type Ledger } from "../ledger.js";
import { removeIfThere } from "../objects.js";
import { workerNamed } from "./assignments.js";
import { timerKey, TIMERS } from "./tables.js";

/** Does a slice of a job that concerns one worker, and returns whether the job is finished. */
export type WorkerJob = (ledger: Ledger, worker: Worker) => boolean;

export function setTimer(ledger: Ledger, worker: string, kind: TimerKind, dueMs: number): void {
  ledger.put(TIMERS, { $typeName: "berth.store.v1.Timer", worker, kind, dueMs });
}

export function cancelTimer(ledger: Ledger, worker: string, kind: TimerKind): void {
  removeIfThere(ledger, TIMERS, timerKey(worker, kind));
}

/** Does a slice now, and the rest in later turns. */
export function runJob(ledger: Ledger, worker: string, kind: TimerKind, job: WorkerJob): void {
  if (job(ledger, workerNamed(ledger, worker))) cancelTimer(ledger, worker, kind);
  else continueJob(ledger, worker, kind, job);
}

/** Leaves a job to later turns. Meanwhile its timer is due, so that any server can finish it. */
export function continueJob(ledger: Ledger, worker: string, kind: TimerKind, job: WorkerJob): void {
  if (!ledger.get(TIMERS, timerKey(worker, kind))) setTimer(ledger, worker, kind, ledger.clock.nowMs);
  ledger.continueWith(fireTimer(worker, kind, job));
}

/** Runs the job, unless its timer has been cancelled or moved. */
export function fireTimer(worker: string, kind: TimerKind, job: WorkerJob): Command {
  return command(`fire timer ${TimerKind[kind]}`, [], (ledger) => {
    const timer = ledger.get(TIMERS, timerKey(worker, kind));
    if (timer && timer.dueMs <= ledger.clock.nowMs) runJob(ledger, worker, kind, job);
  });
}
