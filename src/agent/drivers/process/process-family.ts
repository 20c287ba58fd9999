import type { ChildProcess } from "node:child_process";
import { appendFileSync, existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ignoring } from "../../host/files.js";
import {
  bootId,
  isStopped,
  processRow,
  type ProcessRow,
  residentBytes,
  sendSignal,
} from "../../host/process-table.js";
import type { Counters } from "../../usage/measure.js";
import type { ProcessScanner } from "./process-scanner.js";

/** Signals take effect within milliseconds, except on a process that waits on a dead disk or mount. */
const SIGNAL_TIMEOUT_MS = 5000;
const POLL_MS = 5;
/** Lines of `BOOT_ID PID START_TICKS`, of which the last counts. */
const RECORD_FILE = "leader";

/**
 * Every process of one sandbox: those in the session of its first process, those that carry its marker in
 * their environment, and all their descendants. Pids are reused, so a pid alone never makes a member.
 */
export class ProcessFamily {
  readonly #record: string;
  readonly #marker: string;
  readonly #scanner: ProcessScanner;
  /** Until the leader is known, the pid is 0 and the time is one before which no member can have started. */
  #leader: { pid: number; startTicks: number } | undefined;
  /** Members seen so far, with their start times. One stays a member when its parent dies. */
  readonly #known = new Map<number, number>();
  #orphansNoted: Promise<unknown> = Promise.resolve();
  #killing = false;

  /** `marker` is the value of the scanner's variable in the leader's environment. No other sandbox has it. */
  constructor(directory: string, marker: string, scanner: ProcessScanner) {
    this.#record = join(directory, RECORD_FILE);
    this.#marker = marker;
    this.#scanner = scanner;
  }

  /** Reads the leader that an earlier agent process recorded, unless the host has restarted since. */
  async loadRecord(): Promise<void> {
    const text = await readFile(this.#record, "utf8").catch(ignoring("ENOENT", "ENOTDIR"));
    const [, boot, pid, startTicks] = /(\S+) (\d+) (\d+)\n$/.exec(text ?? "") ?? [];
    if (boot === bootId()) this.#leader = { pid: Number(pid), startTicks: Number(startTicks) };
  }

  /** Whether a process may have been started. */
  get wasStarted(): boolean {
    return existsSync(this.#record);
  }

  /**
   * Records the leader before and after `spawn`, which must start a session. If the agent dies in between,
   * the marker finds the child.
   */
  spawnLeader<Child extends ChildProcess>(spawn: () => Child): Child {
    this.#recordLeader(0, processRow(process.pid)?.startTicks ?? 0);
    const child = spawn();
    const leader = child.pid === undefined ? undefined : processRow(child.pid);
    if (leader) this.#recordLeader(leader.pid, leader.startTicks);
    return child;
  }

  /**
   * Call it as soon as the leader ends. Its pid cannot have been reused yet, so every process in its session
   * is a member.
   */
  noteOrphans(): void {
    // A kill finds every member before it ends the leader.
    if (this.#killing) return;
    // If /proc cannot be read, the kill that follows reports it.
    this.#orphansNoted = this.#members(true).catch(() => undefined);
  }

  /** Memory that several members share counts once for each. */
  async counters(): Promise<Counters> {
    const members = await this.#members(false);
    return {
      cpuSeconds: members.reduce((sum, { cpuSeconds }) => sum + cpuSeconds, 0),
      memoryBytes: members.reduce((sum, { pid }) => sum + residentBytes(pid), 0),
    };
  }

  async freeze(): Promise<void> {
    const moving = async (): Promise<number[]> =>
      (await this.#signalAll("SIGSTOP")).filter((pid) => !isStopped(pid));
    await this.#until("stop", moving);
    // One may have forked between being listed and being stopped.
    await this.#until("stop", moving);
  }

  /** Needs no scan, since only known members have been stopped. */
  thaw(): void {
    for (const [pid, startTicks] of this.#known) sendSignal(pid, startTicks, "SIGCONT");
  }

  async kill(): Promise<void> {
    await this.#orphansNoted;
    // Stop them first, so that none can fork a child that the scan has missed.
    await this.#signalAll("SIGSTOP");
    this.#killing = true;
    await this.#until("end", () => this.#signalAll("SIGKILL"));
  }

  #recordLeader(pid: number, startTicks: number): void {
    this.#leader = { pid, startTicks };
    appendFileSync(this.#record, `${bootId()} ${pid} ${startTicks}\n`);
  }

  async #until(verb: string, remaining: () => Promise<number[]>): Promise<void> {
    let pids = await remaining();
    const deadlineMs = performance.now() + SIGNAL_TIMEOUT_MS;
    for (; pids.length > 0; pids = await remaining()) {
      if (performance.now() > deadlineMs)
        throw new Error(`process ${pids.join(", ")} did not ${verb} within ${SIGNAL_TIMEOUT_MS / 1000} s`);
      await sleep(POLL_MS);
    }
  }

  async #signalAll(signal: NodeJS.Signals): Promise<number[]> {
    const members = await this.#members(false);
    for (const { pid, startTicks } of members) sendSignal(pid, startTicks, signal);
    return members.map(({ pid }) => pid);
  }

  async #members(justEnded: boolean): Promise<ProcessRow[]> {
    const leader = this.#leader;
    if (!leader) return [];
    this.#known.set(leader.pid, leader.startTicks);
    const rows = await this.#scanner.scan(leader.startTicks);
    const isKnown = ({ pid, startTicks }: ProcessRow): boolean => this.#known.get(pid) === startTicks;
    const members = new Set(rows.filter((row) => isKnown(row) || row.markers.includes(this.#marker)));
    // The kernel does not reuse a session's id while it has a process, so if one of its processes is a member, all are.
    const session = leader.pid === 0 ? [] : rows.filter((row) => row.session === leader.pid);
    const trusted = justEnded && !session.some(({ pid }) => pid === leader.pid);
    if (trusted || session.some((row) => members.has(row))) for (const row of session) members.add(row);
    for (const { pid, startTicks } of members) {
      this.#known.set(pid, startTicks);
      for (const row of rows) if (row.parent === pid) members.add(row);
    }
    return [...members].filter(({ dead }) => !dead);
  }
}
