import { setImmediate as nextTurn } from "node:timers/promises";
import { environmentEntries, processIds, type ProcessRow, processRow } from "../../host/process-table.js";

/** Reads of /proc block, so a scan lets heartbeats and reports through this often. */
const SLICE_MS = 10;

export interface ScannedProcess extends ProcessRow {
  /** The values of the scanner's variable in its environment. */
  readonly markers: readonly string[];
}

/** Reads the process table for all the sandboxes of an agent, and serves calls that arrive together with one scan. */
export class ProcessScanner {
  readonly #prefix: string;
  /** By pid, for the processes of the last scan whose environment has been read. */
  #marked = new Map<number, ScannedProcess>();
  #next: { sinceTicks: number; readonly rows: Promise<ScannedProcess[]> } | undefined;
  #latest: Promise<unknown> = Promise.resolve();

  constructor(variable: string) {
    this.#prefix = `${variable}=`;
  }

  /** The processes that started at `sinceTicks` or later, from a scan that begins after this call. */
  async scan(sinceTicks: number): Promise<ScannedProcess[]> {
    const next = (this.#next ??= { sinceTicks, rows: this.#readNext() });
    next.sinceTicks = Math.min(next.sinceTicks, sinceTicks);
    this.#latest = next.rows.catch(() => undefined);
    return (await next.rows).filter(({ startTicks }) => startTicks >= sinceTicks);
  }

  async #readNext(): Promise<ScannedProcess[]> {
    await this.#latest;
    await nextTurn();
    const sinceTicks = this.#next?.sinceTicks ?? 0;
    this.#next = undefined;

    const rows: ScannedProcess[] = [];
    const marked = new Map<number, ScannedProcess>();
    let sliceEndMs = performance.now() + SLICE_MS;
    for (const pid of processIds()) {
      if (performance.now() > sliceEndMs)
        sliceEndMs = await nextTurn().then(() => performance.now() + SLICE_MS);
      const row = processRow(pid);
      if (!row || pid === process.pid) continue;
      const before = this.#marked.get(pid);
      let markers = before?.startTicks === row.startTicks ? before.markers : undefined;
      if (row.startTicks >= sinceTicks) markers ??= this.#markersOf(pid);
      const scanned = { ...row, markers: markers ?? [] };
      if (markers) marked.set(pid, scanned);
      rows.push(scanned);
    }
    this.#marked = marked;
    return rows;
  }

  /** Undefined if no environment could be read, which may be different at the next scan. */
  #markersOf(pid: number): string[] | undefined {
    const entries = environmentEntries(pid);
    if (entries.length === 0) return undefined;
    return entries
      .filter((entry) => entry.startsWith(this.#prefix))
      .map((entry) => entry.slice(this.#prefix.length));
  }
}
