import type { Contender } from "./case.js";
import { quantile } from "./statistics.js";
import { cpuSeconds } from "./usage.js";

export const TIMED_CALLS_IN_FLIGHT = 64;

/** Seeding is not timed, and larger batches get it over with sooner. */
const SEED_CALLS_IN_FLIGHT = 256;

/** One contender's figures for one round. Processor use is a share of one core. */
export interface Round {
  readonly callsPerSecond: number;
  readonly p50Ms: number;
  readonly p99Ms: number;
  readonly serverCpu: number;
  readonly generatorCpu: number;
}

async function inLanes(count: number, lane: () => Promise<void>): Promise<void> {
  await Promise.all(Array.from({ length: count }, lane));
}

/** Runs `task` once for each index below `count`, many at a time. */
export function repeat(
  count: number,
  task: (index: number) => Promise<unknown>,
  atOnce = SEED_CALLS_IN_FLIGHT,
): Promise<void> {
  let next = 0;
  return inLanes(atOnce, async () => {
    while (next < count) await task(next++);
  });
}

/**
 * Times a closed loop: each answer is followed at once by a new call, until the time or the calls are used up.
 * With `burstCalls` it sends that many calls together instead, and times them to the last answer.
 */
export async function measure(
  {
    server,
    replicas = [],
    prepare,
    burstCalls,
    inFlight = TIMED_CALLS_IN_FLIGHT,
    call,
  }: Omit<Contender, "label">,
  seconds: number,
  callsMax = Infinity,
): Promise<Round> {
  await prepare?.();
  const latenciesMs: number[] = [];
  const serverCpu = (): number => [server, ...replicas].reduce((sum, { pid }) => sum + cpuSeconds(pid), 0);
  const serverCpuBefore = serverCpu();
  const generatorCpuBefore = cpuSeconds(process.pid);
  const start = performance.now();
  const end = burstCalls ? Infinity : start + seconds * 1000;
  let calls = 0;
  await inLanes(burstCalls ?? inFlight, async () => {
    for (let sent = performance.now(); sent < end && calls++ < (burstCalls ?? callsMax);) {
      await call();
      const answered = performance.now();
      latenciesMs.push(answered - sent);
      sent = answered;
    }
  });
  const elapsedSeconds = (performance.now() - start) / 1000;
  return {
    serverCpu: (serverCpu() - serverCpuBefore) / elapsedSeconds,
    generatorCpu: (cpuSeconds(process.pid) - generatorCpuBefore) / elapsedSeconds,
    callsPerSecond: latenciesMs.length / elapsedSeconds,
    p50Ms: quantile(latenciesMs, 0.5),
    p99Ms: quantile(latenciesMs, 0.99),
  };
}
