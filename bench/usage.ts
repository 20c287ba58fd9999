import { readFileSync } from "node:fs";

/** Linux counts processor time in these, whatever the kernel's own tick. */
const TICKS_PER_SECOND = 100;

/** The processor time that a process has used, over all its threads. */
export function cpuSeconds(pid: number): number {
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  // The process's name, in brackets, may hold spaces; utime and stime are the 12th and 13th fields after it.
  const [user, system] = stat
    .slice(stat.lastIndexOf(")") + 2)
    .split(" ")
    .slice(11, 13);
  return (Number(user) + Number(system)) / TICKS_PER_SECOND;
}

/** The most memory that a process has had resident since it started, in millions of bytes. */
export function peakResidentMegabytes(pid: number): number {
  return statusMegabytes(pid, "VmHWM");
}

export function residentMegabytes(pid: number): number {
  return statusMegabytes(pid, "VmRSS");
}

function statusMegabytes(pid: number, field: string): number {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return (Number(new RegExp(`^${field}:\\s+(\\d+) kB$`, "m").exec(status)?.[1]) * 1024) / 1e6;
}
