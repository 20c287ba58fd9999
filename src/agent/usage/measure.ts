import { setTimeout as sleep } from "node:timers/promises";
import type { Usage } from "../driver.js";
import type { DiskMeter } from "./disk-meter.js";

/** Five periods of a cgroup's cpu quota, so that a throttled sandbox shows about its limit. */
const CPU_SAMPLE_MS = 500;

/** What the kernel has counted for a sandbox's processes. */
export interface Counters {
  /** Since they started. */
  readonly cpuSeconds: number;
  readonly memoryBytes: number;
}

/** Reads the counters twice, a moment apart, and the disk meanwhile. */
export async function measureUsage(read: () => Promise<Counters>, disk: DiskMeter): Promise<Usage> {
  const [processes, diskBytes] = await Promise.all([sample(read), disk.recentBytes()]);
  return { ...processes, diskBytes };
}

async function sample(read: () => Promise<Counters>): Promise<Omit<Usage, "diskBytes">> {
  const before = await read();
  const startMs = performance.now();
  await sleep(CPU_SAMPLE_MS);
  const { cpuSeconds, memoryBytes } = await read();
  // A sum over processes falls when one of them ends.
  const cpuCores = Math.max(0, cpuSeconds - before.cpuSeconds) / ((performance.now() - startMs) / 1000);
  return { cpuCores, memoryBytes };
}
