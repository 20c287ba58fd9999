import type { DescMethodUnary } from "@bufbuild/protobuf";
import { CapacityService } from "../../gen/berth/v1/capacity_pb.js";
import type { Case, Schedule } from "../case.js";
import { auditLedger } from "../ledger.js";
import { resumeActor, suspendActor } from "../lifecycle.js";
import { measure, repeat, type Round, TIMED_CALLS_IN_FLIGHT } from "../load.js";
import { Pools } from "../pools.js";
import { figure, ratesTable, verdict, withRange } from "../report.js";
import { seedActors, seedWorkers, workerName } from "../seed.js";
import { type Server, startBerth } from "../servers.js";
import { median } from "../statistics.js";
import { peakResidentMegabytes } from "../usage.js";

const WORKERS = 500;
const POOLS = 4;
const POOL_SIZE = 1_000;
/** As many calls as the pools have members, so that no claim is cold however slow the refill. */
const BURST_CALLS = POOLS * POOL_SIZE;
const COST_MAX = 1.5;

export const claim: Case = {
  name: "claim",
  summary: "warm claims, without the refill and with it, beside bare placements",
  run,
};

interface Turn {
  readonly placing: Round;
  readonly alone: Round;
  readonly refilling: Round;
  /** The share of its claims that had been replaced when the burst with the refill ended. */
  readonly replaced: number;
  /** From that burst's first claim until the pools were full again. */
  readonly refilledSeconds: number;
}

async function run({ rounds }: Schedule): Promise<string[]> {
  const server = await startBerth();
  const { connection } = server;
  await seedWorkers(connection, WORKERS);
  await seedActors(connection, BURST_CALLS);
  const pools = new Pools(connection, POOLS, POOL_SIZE);
  await pools.create();
  await pools.refilled();

  // The first is the warm-up.
  await takeTurn(server, pools);
  const turns: Turn[] = [];
  while (turns.length < rounds) turns.push(await takeTurn(server, pools));
  const residentMegabytes = peakResidentMegabytes(server.pid);
  const audit = await auditLedger(connection, {
    workers: WORKERS,
    actors: 2 * BURST_CALLS,
    assignments: BURST_CALLS,
  });
  await server.stop();
  return [...report(turns, residentMegabytes), `ledger sound: ${audit}`];
}

/** Times one burst of each kind, and leaves the ledger as large as it found it. */
async function takeTurn(server: Server, pools: Pools): Promise<Turn> {
  const { connection } = server;
  const burst = (call: () => Promise<void>): Promise<Round> =>
    measure({ server, call }, Infinity, BURST_CALLS);
  const everyWorker = (method: DescMethodUnary): Promise<void> =>
    repeat(WORKERS, async (index) => {
      await connection.call(method, { worker: { name: workerName(index) } });
    });

  let next = 0;
  const placing = await burst(async () => void (await resumeActor(connection, next++)));
  await repeat(BURST_CALLS, (index) => suspendActor(connection, index));

  // A cordoned worker's members can be claimed, but it takes no new one.
  await everyWorker(CapacityService.method.cordonWorker);
  const alone = await burst(() => pools.claim());
  if ((await pools.owed()) !== BURST_CALLS) throw new Error("a pool refilled on cordoned workers");
  await everyWorker(CapacityService.method.uncordonWorker);
  await pools.deleteClaimed();
  await pools.refilled();

  const start = performance.now();
  const refilling = await burst(() => pools.claim());
  const replaced = 1 - (await pools.owed()) / BURST_CALLS;
  await pools.refilled();
  const refilledSeconds = (performance.now() - start) / 1000;
  await pools.deleteClaimed();
  return { placing, alone, refilling, replaced, refilledSeconds };
}

function report(turns: readonly Turn[], residentMegabytes: number): string[] {
  const labels = { alone: "claim alone", refilling: "claim, refill running", placing: "bare placement" };
  const costs = (rateOf: (turn: Turn) => number): number[] =>
    turns.map((turn) => turn.placing.callsPerSecond / rateOf(turn));
  const judged = (kind: "alone" | "refilling"): string => {
    const each = costs((turn) => turn[kind].callsPerSecond);
    return `${labels[kind]}: ${withRange(each, 2)} placements, target at most ${COST_MAX}: ${verdict(median(each) <= COST_MAX)}`;
  };
  const replaced = turns.map((turn) => turn.replaced * 100);
  const whole = costs((turn) => BURST_CALLS / turn.refilledSeconds);
  return [
    `${TIMED_CALLS_IN_FLIGHT} calls in flight; medians of ${turns.length} x ${figure(BURST_CALLS, 0)} calls`,
    ...ratesTable(
      (["alone", "refilling", "placing"] as const).map((kind) => ({
        label: labels[kind],
        rounds: turns.map((turn) => turn[kind]),
        residentMegabytes,
      })),
    ),
    judged("alone"),
    judged("refilling"),
    `the refill had replaced ${withRange(replaced, 0)}% of the claims when they ended`,
    `claim and its whole refill: ${withRange(whole, 2)} placements, no target`,
  ];
}
