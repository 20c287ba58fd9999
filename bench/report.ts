import type { Contest, Schedule } from "./case.js";
import { compare, type Result } from "./compare.js";
import { type Round, TIMED_CALLS_IN_FLIGHT } from "./load.js";
import { median } from "./statistics.js";

/** With less of its core to spare than this leaves, the generator may be what sets the rate. */
const GENERATOR_CPU_MAX = 0.9;

const HEADINGS = ["", "calls/s (range)", "p50 ms", "p99 ms", "server CPU", "generator CPU", "peak MB"];

/** Runs a contest. Gives its figures, and how they stand against its targets. */
export async function reportContest(benchmark: Contest, schedule: Schedule): Promise<string[]> {
  const { subject, baseline } = await compare(benchmark, schedule);
  const ratios = subject.rounds.map(
    (round, index) => round.callsPerSecond / (baseline.rounds[index]?.callsPerSecond ?? NaN),
  );
  const { ratioMin, residentMegabytesMax } = benchmark;
  const lines = [
    `${TIMED_CALLS_IN_FLIGHT} calls in flight; medians of ${schedule.rounds} x ${schedule.seconds} s`,
    ...ratesTable([subject, baseline]),
    `ratio ${withRange(ratios, 2)}, target at least ${ratioMin}: ${verdict(median(ratios) >= ratioMin)}`,
  ];
  if (residentMegabytesMax !== undefined)
    lines.push(under("memory", subject.residentMegabytes, residentMegabytesMax, "MB"));
  for (const result of [subject, baseline]) {
    if (result.audit !== undefined) lines.push(`ledger sound: ${result.audit}`);
    if (medianOf(result, "generatorCpu") > GENERATOR_CPU_MAX) {
      lines.push(`warning: the load generator may have been the limit for "${result.label}"`);
    }
  }
  return lines;
}

/** A figure beside the limit that it should stay under. */
export function under(what: string, value: number, limit: number, unit: string): string {
  return `${what} ${figure(value, value < 100 ? 1 : 0)} ${unit}, target under ${figure(limit, 0)}: ${verdict(value < limit)}`;
}

export function ratesTable(results: readonly Result[]): string[] {
  return table([HEADINGS, ...results.map(row)]);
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

function table(rows: readonly string[][]): string[] {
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
