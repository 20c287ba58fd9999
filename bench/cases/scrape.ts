import type { Case, Schedule } from "../case.js";
import { churn } from "../churn.js";
import { measure } from "../load.js";
import { figure, under, withRange } from "../report.js";
import { median } from "../statistics.js";

const WORKERS = 100_000;
const SCRAPES_PER_ROUND = 10;
const SCRAPE_MS_MAX = 20;

export const scrape: Case = {
  name: "scrape",
  summary: "a Prometheus scrape of 100,000 workers",
  run,
};

async function run({ rounds }: Schedule): Promise<string[]> {
  const contender = await churn({ workers: WORKERS, actors: 20_000, running: 10_000 });
  const timesMs: number[] = [];
  let text = "";
  for (let count = 0; count < rounds * SCRAPES_PER_ROUND; count++) {
    // So that no scrape finds the fleet as the last one left it.
    await measure(contender, 0.05);
    const start = performance.now();
    text = await (await fetch(`http://${contender.server.httpAddress}/metrics`)).text();
    timesMs.push(performance.now() - start);
    const counted = [...text.matchAll(/^ate_workerpool_workers\{.*\} (\d+)$/gm)].map(([, workers]) =>
      Number(workers),
    );
    if (counted.reduce((sum, workers) => sum + workers, 0) !== WORKERS)
      throw new Error("a scrape miscounted the workers");
  }
  const audit = await contender.audit?.();
  await contender.server.stop();
  return [
    `${timesMs.length} scrapes of ${figure(text.length / 1000, 0)} kB: ${withRange(timesMs, 1)} ms`,
    under("median", median(timesMs), SCRAPE_MS_MAX, "ms"),
    `ledger sound: ${audit}`,
  ];
}
