import { type Call, type Fault, type History, PROBE } from "./history.js";

/** The longest that any replica which the fault spared went without a commit. Undefined if it spared none. */
export function stallMs(calls: Call[], { victims, startMs, endMs }: Fault): number | undefined {
  const commits = new Map<number, number[]>();
  for (const call of calls) {
    if (call.verb !== PROBE || call.replica === undefined || victims.includes(call.replica)) continue;
    if (!commits.has(call.replica)) commits.set(call.replica, [startMs]);
    if (call.result && call.endMs > startMs && call.endMs < endMs)
      commits.get(call.replica)!.push(call.endMs);
  }
  const gaps = [...commits.values()].flatMap((times) =>
    times.sort((a, b) => a - b).map((atMs, index) => (times[index + 1] ?? endMs) - atMs),
  );
  return gaps.length > 0 ? Math.max(...gaps) : undefined;
}

/** A round's figures, in Markdown. */
export function report({ calls, watches, runs, faults }: History): string {
  const rows = [...new Set(faults.map(({ kind }) => kind))].sort().map((kind) => {
    const struck = faults.filter((fault) => fault.kind === kind);
    const stalls = struck.flatMap((fault) => stallMs(calls, fault) ?? []);
    const recoveries = struck.map(({ liftedMs, endMs }) => endMs - liftedMs);
    return `| \`${kind}\` | ${struck.length} | ${spread(stalls)} | ${spread(recoveries)} |`;
  });
  const verbs = calls.flatMap(({ verb, result }) => (result ? [verb] : []));
  const acknowledged = verbs.length;
  const tally = [...new Set(calls.map(({ verb }) => verb))]
    .sort()
    .map((verb) => `${verb} ${verbs.filter((each) => each === verb).length}`);
  const refused = calls.filter(({ error }) => error?.reason && error.code !== "Unavailable").length;
  const changes = new Map(watches.map(({ kind, changes }) => [kind, changes.length]));
  return [
    "| Fault | Times | Others' stall, ms: median, longest | Recovery, ms: median, longest |",
    "| --- | --: | --: | --: |",
    ...rows,
    "",
    `${calls.length} calls: ${acknowledged} acknowledged, ${refused} refused, ${calls.length - acknowledged - refused} of unknown outcome.`,
    `Acknowledged: ${tally.join(", ")}.`,
    `${watches.length} watches saw ${changes.get("worker")} changes of workers and ${changes.get("actor")} of actors. Agents ran ${runs.length} sandboxes.`,
  ].join("\n");
}

function spread(values: number[]): string {
  const sorted = values.map(Math.round).sort((a, b) => a - b);
  return sorted.length > 0 ? `${sorted[sorted.length >> 1]}, ${sorted.at(-1)}` : "-";
}
