import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { CapacityService } from "../../gen/berth/v1/capacity_pb.js";
import { RUNTIMES } from "../../src/agent/drivers/oci/runtimes.js";
import { GUEST_PORT } from "../../src/model/guest.js";
import { startSeeded } from "../bulk.js";
import type { Schedule } from "../case.js";
import { startChurn } from "../churn.js";
import { WARM_UP_SECONDS } from "../compare.js";
import { measure, type Round } from "../load.js";
import { figure, method, ratioAtLeast, withRange } from "../report.js";
import { Site } from "./site.js";

const REQUESTS_PER_SECOND = 200;
const RATIO_MIN = 0.9;
const FLEET = { workers: 1000, actors: 20_000, running: 2000 };
const TINY_FLEET = { workers: 20, actors: 400, running: 200 };
const ACTOR = "busy";

/** The rate of placements while a gateway carries steady traffic, over their rate while it carries none. */
export async function placementsBesideTraffic(images: string, schedule: Schedule): Promise<string[]> {
  const { rounds, seconds, tiny } = schedule;
  const fleet = tiny ? TINY_FLEET : FLEET;
  const server = await startSeeded(fleet);
  const site = await Site.start(server, RUNTIMES.gvisor, images);
  await site.createActor(ACTOR, { keepsMemory: false });
  await site.resume(ACTOR);
  // The seeded actors are of the same class, and must stay on the workers that have no agent.
  const worker = { name: site.runtime.sandboxClass };
  await server.connection.call(CapacityService.method.cordonWorker, { worker });
  const churn = await startChurn(server, fleet);
  const placing = { server, call: () => churn.call(server.connection) };

  const quiet: Round[] = [];
  const busy: Round[] = [];
  const served: number[] = [];
  await Promise.all([measure(placing, WARM_UP_SECONDS), sendSteadily(site, WARM_UP_SECONDS)]);
  for (let round = 0; round < rounds; round++) {
    quiet.push(await measure(placing, seconds));
    const [timed, rate] = await Promise.all([measure(placing, seconds), sendSteadily(site, seconds)]);
    busy.push(timed);
    served.push(rate);
  }
  await site.suspend(ACTOR);
  const audit = await churn.audit(server.connection, {
    workers: fleet.workers + 1,
    actors: fleet.actors + 1,
  });
  await site.stop();
  await server.stop();
  const rates = (side: Round[]): string =>
    withRange(
      side.map(({ callsPerSecond }) => callsPerSecond),
      0,
    );
  const cpuPerCall = (side: Round[]): string =>
    withRange(
      side.map(({ serverCpu, callsPerSecond }) => (1e6 * serverCpu) / callsPerSecond),
      0,
    );
  return [
    `placements among ${figure(fleet.workers, 0)} workers; ${method(schedule)}`,
    `placements/s: ${rates(quiet)} alone, ${rates(busy)} beside ${withRange(served, 0)} requests/s`,
    ratioAtLeast("placements beside requests", { rounds: busy }, { rounds: quiet }, RATIO_MIN),
    `the server's cpu for each placement: ${cpuPerCall(quiet)} µs alone, ${cpuPerCall(busy)} µs beside them`,
    `ledger sound: ${audit}`,
  ];
}

/** Sends requests on a fixed timetable, however slow the answers are. Gives the rate at which they were answered. */
async function sendSteadily(site: Site, seconds: number): Promise<number> {
  const startMs = performance.now();
  const count = seconds * REQUESTS_PER_SECOND;
  await Promise.all(
    Array.from({ length: count }, async (_, index) => {
      await sleep((1000 * index) / REQUESTS_PER_SECOND);
      await text(await site.call(ACTOR, { port: GUEST_PORT, path: "/health" }));
    }),
  );
  return (1000 * count) / (performance.now() - startMs);
}
