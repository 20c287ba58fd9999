import type { Contender, Schedule } from "./case.js";
import { measure, type Round } from "./load.js";
import { peakResidentMegabytes } from "./usage.js";

/** Long enough for the compiler to optimise paths that seeding never took. */
export const WARM_UP_SECONDS = 1;

export interface Result {
  readonly label: string;
  readonly rounds: readonly Round[];
  readonly residentMegabytes: number;
}

/** Warms each contender up, then times them in turn. Peak memory is read now, before an audit can raise it. */
export async function timeInTurn<const Sides extends readonly Contender[]>(
  contenders: Sides,
  { rounds, seconds }: Schedule,
): Promise<{ [Side in keyof Sides]: Result }> {
  for (const contender of contenders) await measure(contender, WARM_UP_SECONDS);
  const sides = contenders.map((contender) => ({ contender, timed: [] as Round[] }));
  for (let round = 0; round < rounds; round++) {
    for (const { contender, timed } of sides) timed.push(await measure(contender, seconds));
  }
  return sides.map(({ contender, timed }) => resultOf(contender, timed)) as { [Side in keyof Sides]: Result };
}

/** Audits the contenders and stops their servers. Gives a line for each audit. */
export async function finish(...contenders: Contender[]): Promise<string[]> {
  const audits = await Promise.all(contenders.flatMap(({ audit }) => audit?.() ?? []));
  // Contenders may share a server.
  const servers = new Set(contenders.flatMap(({ server, replicas = [] }) => [server, ...replicas]));
  await Promise.all(Array.from(servers, ({ stop }) => stop()));
  return audits.map((audit) => `ledger sound: ${audit}`);
}

function resultOf({ label, server, replicas = [] }: Contender, rounds: readonly Round[]): Result {
  const residentMegabytes = Math.max(...[server, ...replicas].map(({ pid }) => peakResidentMegabytes(pid)));
  return { label, rounds, residentMegabytes };
}
