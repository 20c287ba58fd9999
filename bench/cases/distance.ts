import pg from "pg";
import { startProxy } from "../../test/support/proxy.js";
import type { Case, Contender, Schedule } from "../case.js";
import { churn } from "../churn.js";
import { finish, timeInTurn } from "../compare.js";
import { measure } from "../load.js";
import { withPostgres } from "../postgres.js";
import { atMost, figure, method, ratesTable, ratioAtLeast } from "../report.js";
import { median } from "../statistics.js";

const population = { workers: 10_000, actors: 20_000, running: 10_000 };
const ROUND_TRIP_MS = 5;
const IN_FLIGHT = 256;

export const distance: Case = {
  name: "distance",
  summary: `resume and suspend with PostgreSQL a round trip of ${ROUND_TRIP_MS} ms away, beside PostgreSQL on loopback`,
  run: (schedule) =>
    withPostgres(async (newDatabase) => run(await newDatabase(), await newDatabase(), schedule)),
};

async function run(nearDb: string, farDb: string, schedule: Schedule): Promise<string[]> {
  const proxy = await startProxy(Number(new URL(farDb).port));
  // Timers count whole milliseconds, so this is 2 to 3 ms each way.
  proxy.delayMs = Math.ceil(ROUND_TRIP_MS / 2);
  const sides = await Promise.all([
    churn(population, { label: "on loopback", db: nearDb }),
    churn(population, { label: "far away", db: proxy.reroute(farDb) }),
  ]);
  const [near, far] = await timeInTurn(
    [
      { ...sides[0], inFlight: IN_FLIGHT },
      { ...sides[1], inFlight: IN_FLIGHT },
    ],
    schedule,
  );
  const [nearMs, farMs] = [await loneWriteMs(sides[0]), await loneWriteMs(sides[1])];
  const addedMs = (await queryMs(proxy.reroute(farDb))) - (await queryMs(farDb));
  const lines = [
    method(schedule, IN_FLIGHT),
    ...ratesTable([far, near]),
    ratioAtLeast("ratio", far, near, 0.7),
    `the distance adds ${figure(addedMs, 1)} ms to a bare query, and ${figure(farMs - nearMs, 1)} ms to a lone write`,
    atMost("round trips of a lone write", [Math.round((farMs - nearMs) / addedMs)], 2),
    ...(await finish(...sides)),
  ];
  await proxy.close();
  return lines;
}

async function loneWriteMs(side: Contender): Promise<number> {
  return (await measure({ ...side, inFlight: 1 }, 2)).p50Ms;
}

async function queryMs(url: string): Promise<number> {
  const client = new pg.Client(url);
  await client.connect();
  const times: number[] = [];
  while (times.length < 100) {
    const startMs = performance.now();
    await client.query("SELECT");
    times.push(performance.now() - startMs);
  }
  await client.end();
  return median(times);
}
