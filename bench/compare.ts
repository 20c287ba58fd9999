import type { Contender, Contest, Schedule } from "./case.js";
import { measure, type Round } from "./load.js";
import { peakResidentMegabytes } from "./usage.js";

/** Long enough for the compiler to optimise paths that seeding never took. */
export const WARM_UP_SECONDS = 1;

export interface Result {
  readonly label: string;
  readonly rounds: readonly Round[];
  readonly residentMegabytes: number;
  readonly audit?: string;
}

export interface Comparison {
  readonly subject: Result;
  readonly baseline: Result;
}

/** Seeds both sides of a contest at once, times them in turn, audits them and stops them. */
export async function compare(benchmark: Contest, { rounds, seconds }: Schedule): Promise<Comparison> {
  const [subject, baseline] = await Promise.all([benchmark.subject(), benchmark.baseline()]);
  await measure(baseline, WARM_UP_SECONDS);
  await measure(subject, WARM_UP_SECONDS);
  const subjectRounds: Round[] = [];
  const baselineRounds: Round[] = [];
  for (let round = 0; round < rounds; round++) {
    baselineRounds.push(await measure(baseline, seconds));
    subjectRounds.push(await measure(subject, seconds));
  }
  const comparison = {
    subject: await finish(subject, subjectRounds),
    baseline: await finish(baseline, baselineRounds),
  };
  // The two sides may share a server.
  const servers = new Set([subject, baseline].flatMap(({ server, replicas = [] }) => [server, ...replicas]));
  await Promise.all(Array.from(servers, ({ stop }) => stop()));
  return comparison;
}

async function finish(
  { label, server, replicas = [], audit }: Contender,
  rounds: readonly Round[],
): Promise<Result> {
  const servers = [server, ...replicas];
  // Read before the audit, which is no part of the workload.
  const residentMegabytes = Math.max(...servers.map(({ pid }) => peakResidentMegabytes(pid)));
  return { label, rounds, residentMegabytes, audit: await audit?.() };
}
