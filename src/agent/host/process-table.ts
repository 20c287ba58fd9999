import { readdirSync, readFileSync } from "node:fs";
import { ignoring } from "./files.js";

/** A process may end at any moment, and another user's cannot be read or signalled. */
const ignoreUnreadable = ignoring("ENOENT", "ESRCH", "EACCES", "EPERM");

/** The unit of the times in /proc, whatever the kernel's own tick. */
const TICKS_PER_SECOND = 100;

/** One row of Linux's /proc. */
export interface ProcessRow {
  readonly pid: number;
  readonly parent: number;
  readonly session: number;
  /** Clock ticks since boot. With the pid, it tells a process from a later one that got the same pid. */
  readonly startTicks: number;
  /** With the time of the children that it has reaped. */
  readonly cpuSeconds: number;
  /** It has ended, and only waits for its parent to notice. */
  readonly dead: boolean;
}

export function bootId(): string {
  return readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
}

export function processRow(pid: number): ProcessRow | undefined {
  const fields = statFields(`/proc/${pid}`);
  if (!fields) return undefined;
  const dead = /[ZX]/.test(fields[0] ?? "") && Number(fields[17]) <= 1;
  const cpuSeconds = fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0) / TICKS_PER_SECOND;
  const [parent, session, startTicks] = [Number(fields[1]), Number(fields[3]), Number(fields[19])];
  return { pid, parent, session, startTicks, cpuSeconds, dead };
}

export function residentBytes(pid: number): number {
  const status = attempt(() => readFileSync(`/proc/${pid}/status`, "latin1")) ?? "";
  return 1024 * Number(/^VmRSS:\s+(\d+) kB$/m.exec(status)?.[1] ?? 0);
}

export function processIds(): number[] {
  return numberedEntries("/proc");
}

/** The `NAME=value` entries that a process was started with. None can be read while it is inside an exec. */
export function environmentEntries(pid: number): string[] {
  return (attempt(() => readFileSync(`/proc/${pid}/environ`, "utf8")) ?? "").split("\0").filter(Boolean);
}

/** Whether every thread has stopped, and so none is in the middle of a write. */
export function isStopped(pid: number): boolean {
  const threads = numberedEntries(`/proc/${pid}/task`);
  return threads.every((thread) => /[TtZX]/.test(statFields(`/proc/${pid}/task/${thread}`)?.[0] ?? "X"));
}

/** Signals a process, unless its pid now belongs to a later one. */
export function sendSignal(pid: number, startTicks: number, signal: NodeJS.Signals): void {
  if (processRow(pid)?.startTicks === startTicks) attempt(() => process.kill(pid, signal));
}

/** The fields of `stat` that follow the process's name, which may itself hold spaces and brackets. */
function statFields(directory: string): string[] | undefined {
  const stat = attempt(() => readFileSync(`${directory}/stat`, "latin1"));
  return stat ? stat.slice(stat.lastIndexOf(")") + 2).split(" ") : undefined;
}

function numberedEntries(directory: string): number[] {
  return (attempt(() => readdirSync(directory)) ?? []).map(Number).filter(Number.isInteger);
}

function attempt<T>(call: () => T): T | undefined {
  try {
    return call();
  } catch (error) {
    ignoreUnreadable(error);
    return undefined;
  }
}
