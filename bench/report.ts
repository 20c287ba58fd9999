import type { Contest, Schedule } from "./case.js";
import { finish, type Result, timeInTurn } from "./compare.js";
import { type Round, TIMED_CALLS_IN_FLIGHT } from "./load.js";
import { median } from "./statistics.js";

/** A load generator that uses more of a core than this may be what sets the rate. */
const GENERATOR_CPU_MAX = 0.9;

const HEADINGS = ["", "calls/s (range)", "p50 ms", "p99 ms", "server CPU", "generator CPU", "peak MB"];

interface Rates {
  readonly rounds: readonly Pick<Round, "callsPerSecond">[];
}

/** Runs a contest. Gives its figures, and how they stand against its targets. */
export async function reportContest(contest: Contest, schedule: Schedule): Promise<string[]> {
  const { ratioMin, tailMax, residentMegabytesMax } = contest;
  const sides = await Promise.all([contest.baseline(), contest.subject()]);
  const [baseline, subject] = await timeInTurn(sides, schedule);
  const lines = [
    method(schedule),
    ...ratesTable([subject, baseline]),
    ratioAtLeast("ratio", subject, baseline, ratioMin),
  ];
  if (tailMax !== undefined) {
    const tails = subject.rounds.map(({ p50Ms, p99Ms }) => p99Ms / p50Ms);
    lines.push(atMost("p99 over p50", tails, tailMax));
  }
  if (residentMegabytesMax !== undefined)
    lines.push(under("memory", subject.residentMegabytes, residentMegabytesMax, "MB"));
  return [...lines, ...(await finish(...sides.toReversed()))];
}

export function method({ rounds, seconds }: Schedule, inFlight = TIMED_CALLS_IN_FLIGHT): string {
  return `${inFlight} calls in flight; medians of ${rounds} x ${seconds} s`;
}

/** The subject's rate over the baseline's, round by round, beside the least that it should be. */
export function ratioAtLeast(what: string, subject: Rates, baseline: Rates, limit: number): string {
  const ratios = subject.rounds.map(
    (round, index) => round.callsPerSecond / (baseline.rounds[index]?.callsPerSecond ?? NaN),
  );
  const shown = withRange(ratios, limit < 0.1 ? 3 : 2);
  return `${what}: ${shown}, target at least ${limit}: ${verdict(median(ratios) >= limit)}`;
}

/** Ratios beside the most that their median should be. */
export function atMost(what: string, ratios: readonly number[], limit: number): string {
  const shown = ratios.length > 1 ? withRange(ratios, 2) : figure(median(ratios), 2);
  return `${what}: ${shown}, target at most ${limit}: ${verdict(median(ratios) <= limit)}`;
}

/** A figure beside the limit that it should stay under. */
export function under(what: string, value: number, limit: number, unit: string): string {
  return `${what} ${figure(value, value < 100 ? 1 : 0)} ${unit}, target under ${figure(limit, 0)}: ${verdict(value < limit)}`;
}

export function ratesTable(results: readonly Result[]): string[] {
  const warnings = results
    .filter((result) => medianOf(result, "generatorCpu") > GENERATOR_CPU_MAX)
    .map(({ label }) => `warning: the load generator may have been the limit for "${label}"`);
  return [...table([HEADINGS, ...results.map(row)]), ...warnings];
}

function row(result: Result): string[] {
  return [
    result.label,
    withRange(
      result.rounds.map((round) => round.callsPerSecond),
      0,
    ),
    figure(medianOf(result, "p50Ms"), 1),
    figure(medianOf(result, "p99Ms"), 1),
    `${figure(medianOf(result, "serverCpu") * 100, 0)}%`,
    `${figure(medianOf(result, "generatorCpu") * 100, 0)}%`,
    figure(result.residentMegabytes, 0),
  ];
}

export function table(rows: readonly string[][]): string[] {
  const width = (column: number): number => Math.max(...rows.map((cells) => cells[column]?.length ?? 0));
  return rows.map((cells) =>
    cells
      .map((cell, column) => (column === 0 ? cell.padEnd(width(0)) : cell.padStart(width(column))))
      .join("  "),
  );
}

function medianOf({ rounds }: Result, key: keyof Round): number {
  return median(rounds.map((round) => round[key]));
}

export function withRange(values: readonly number[], decimals: number): string {
  const range = [Math.min(...values), Math.max(...values)].map((value) => figure(value, decimals));
  return `${figure(median(values), decimals)} (${range.join("-")})`;
}

export function figure(value: number, decimals: number): string {
  return value.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

export function verdict(met: boolean): string {
  return met ? "met" : "MISSED";
}
