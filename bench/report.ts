import type { Case } from "./case.js";
import type { Comparison, Result } from "./compare.js";
import type { Round } from "./load.js";
import { median } from "./statistics.js";

/** With less of its core to spare than this leaves, the generator may be what sets the rate. */
const GENERATOR_CPU_MAX = 0.9;

const HEADINGS = ["", "calls/s (range)", "p50 ms", "p99 ms", "server CPU", "generator CPU", "peak MB"];

/** A case's figures, and how they stand against its targets. */
export function report(benchmark: Case, { subject, baseline }: Comparison): string {
  const ratios = subject.rounds.map(
    (round, index) => round.callsPerSecond / (baseline.rounds[index]?.callsPerSecond ?? NaN),
  );
  const { ratioMin, residentMegabytesMax } = benchmark;
  const lines = [
    ...table([HEADINGS, row(subject), row(baseline)]),
    `ratio ${withRange(ratios, 2)}, target at least ${ratioMin}: ${verdict(median(ratios) >= ratioMin)}`,
  ];
  if (residentMegabytesMax !== undefined) {
    const met = verdict(subject.residentMegabytes < residentMegabytesMax);
    lines.push(
      `memory ${figure(subject.residentMegabytes, 0)} MB, target under ${residentMegabytesMax}: ${met}`,
    );
  }
  for (const result of [subject, baseline]) {
    if (result.audit !== undefined) lines.push(`ledger sound: ${result.audit}`);
    if (medianOf(result, "generatorCpu") > GENERATOR_CPU_MAX) {
      lines.push(`warning: the load generator may have been the limit for "${result.label}"`);
    }
  }
  return lines.map((line) => `  ${line}`).join("\n");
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

function withRange(values: readonly number[], decimals: number): string {
  const range = [Math.min(...values), Math.max(...values)].map((value) => figure(value, decimals));
  return `${figure(median(values), decimals)} (${range.join("-")})`;
}

function figure(value: number, decimals: number): string {
  return value.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

function verdict(met: boolean): string {
  return met ? "met" : "MISSED";
}
