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
  // Memory is read before either audit, which is no part of the workload.
  const results = { subject: resultOf(subject, subjectRounds), baseline: resultOf(baseline, baselineRounds) };
  const comparison = {
    subject: { ...results.subject, audit: await subject.audit?.() },
    baseline: { ...results.baseline, audit: await baseline.audit?.() },
  };
  // The two sides may share a server.
  const servers = new Set([subject, baseline].flatMap(({ server, replicas = [] }) => [server, ...replicas]));
  await Promise.all(Array.from(servers, ({ stop }) => stop()));
  return comparison;
}

function resultOf({ label, server, replicas = [] }: Contender, rounds: readonly Round[]): Result {
  const residentMegabytes = Math.max(...[server, ...replicas].map(({ pid }) => peakResidentMegabytes(pid)));
  return { label, rounds, residentMegabytes };
}
