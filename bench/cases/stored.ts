import { startSeeded } from "../bulk.js";
import type { Case, Contender, Schedule } from "../case.js";
import { type Population, startChurn } from "../churn.js";
import { finish, timeInTurn } from "../compare.js";
import { Connection } from "../connection.js";
import { atMost, figure, method, ratesTable, ratioAtLeast, withRange } from "../report.js";
import type { Server } from "../servers.js";

const FEW = { workers: 10_000, actors: 1_000_000, running: 20_000 };
const MANY = { ...FEW, actors: 10 * FEW.actors };
/** Ten times the actors may add this much, which is about what two runs of one server differ by. */
const GROWTH_MAX = 1.2;
/** CheckLedger sends nothing until it has read every actor. */
const AUDIT_MS_MAX = 30 * 60_000;

export const stored: Case = {
  name: "stored",
  summary: "resume and suspend, start-up and memory with 10,000,000 stored actors, beside 1,000,000",
  onlyIfNamed: true,
  run,
};

async function run(schedule: Schedule): Promise<string[]> {
  let manyServer = await startSeeded(MANY);
  let fewServer = await startSeeded(FEW);
  const starts: { few: number; many: number }[] = [];
  for (let round = 0; round < schedule.rounds; round++) {
    fewServer = await fewServer.restart("SIGTERM");
    manyServer = await manyServer.restart("SIGTERM");
    starts.push({ few: fewServer.startSeconds, many: manyServer.startSeconds });
  }
  const sides = await Promise.all([loaded(fewServer, FEW), loaded(manyServer, MANY)]);
  const [few, many] = await timeInTurn(sides, schedule);
  const started = (side: "few" | "many"): string =>
    withRange(
      starts.map((start) => start[side]),
      2,
    );
  return [
    method(schedule),
    ...ratesTable([many, few]),
    ratioAtLeast("ratio", many, few, 0.7),
    `start-up takes ${started("many")} s with ${many.label}, and ${started("few")} s with ${few.label}`,
    atMost(
      "ratio of start-up times",
      starts.map((start) => start.many / start.few),
      GROWTH_MAX,
    ),
    atMost("ratio of peak memory", [many.residentMegabytes / few.residentMegabytes], GROWTH_MAX),
    ...(await finish(...sides)),
  ];
}

async function loaded(server: Server, population: Population): Promise<Contender> {
  const load = await startChurn(server, population);
  function audit(): Promise<string> {
    const patient = new Connection(server.address, { silenceMsMax: AUDIT_MS_MAX });
    return load.audit(patient, population).finally(() => patient.close());
  }
  return {
    label: `${figure(population.actors, 0)} actors`,
    server,
    call: () => load.call(server.connection),
    audit,
  };
}
