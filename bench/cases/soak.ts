import { statSync } from "node:fs";
import { Control } from "../../gen/ateapi/service_pb.js";
import { startSeeded } from "../bulk.js";
import type { Case, Schedule } from "../case.js";
import { Churn, indexes, takeAny } from "../churn.js";
import { repeat } from "../load.js";
import { actorName, ATESPACE } from "../names.js";
import { atMost, figure, table, withRange } from "../report.js";
import { addWorker, createActor, workerName } from "../seed.js";
import type { Server } from "../servers.js";
import { median } from "../statistics.js";
import { residentMegabytes } from "../usage.js";

const population = { workers: 10_000, actors: 100_000, running: 20_000 };
/** What one beat does. A sample follows each. */
const BEAT = { calls: 2_000, actors: 200, workers: 20 };
/** The most that the median of the run's last three tenths may be, over that of the three before. */
const GROWTH_MAX = 1.05;

interface Sample {
  readonly memory: number;
  readonly database: number;
}

export const soak: Case = {
  name: "soak",
  summary: "memory and database size through a long churn of placements, actors and workers",
  onlyIfNamed: true,
  run,
};

async function run({ minutes }: Schedule): Promise<string[]> {
  const server = await startSeeded(population);
  const { beat, audit } = await turnover(server);
  const tenths: Sample[][] = [];
  const start = performance.now();
  for (let tenth = 1; tenth <= 10; tenth++) {
    const samples: Sample[] = [];
    do {
      await beat();
      samples.push({ memory: residentMegabytes(server.pid), database: databaseMegabytes(server.db) });
    } while (performance.now() - start < (minutes * 60_000 * tenth) / 10);
    tenths.push(samples);
  }
  const ledger = await audit();
  await server.stop();

  const values = (key: keyof Sample, from: number, to: number): number[] =>
    tenths.slice(from, to).flatMap((samples) => samples.map((sample) => sample[key]));
  const growth = (key: keyof Sample): number => median(values(key, 7, 10)) / median(values(key, 4, 7));
  const total = (perBeat: number): string => figure(tenths.flat().length * perBeat, 0);
  return [
    `${minutes} min: ${total(BEAT.calls)} resumes and suspends; ${total(BEAT.actors)} actors and ${total(BEAT.workers)} workers replaced`,
    ...table([
      ["tenth", "resumes and suspends", "memory MB (range)", "database MB (range)"],
      ...tenths.map((samples, index) => [
        String(index + 1),
        figure(samples.length * BEAT.calls, 0),
        withRange(values("memory", index, index + 1), 0),
        withRange(values("database", index, index + 1), 0),
      ]),
    ]),
    atMost("memory, tenths 8-10 over 5-7", [growth("memory")], GROWTH_MAX),
    atMost("database, tenths 8-10 over 5-7", [growth("database")], GROWTH_MAX),
    `ledger sound: ${ledger}`,
  ];
}

/** No name is used twice, so whatever the server keeps of a deleted actor or worker adds up. */
async function turnover({
  connection,
}: Server): Promise<{ beat: () => Promise<void>; audit: () => Promise<string> }> {
  const hosts = new Map<number, number>();
  let nextActor = population.actors;
  let oldestWorker = 0;
  const load = new Churn(indexes(population.actors), (actor, worker) => {
    if (worker < oldestWorker) throw new Error(`${actorName(actor)} was placed on a deleted worker`);
    hosts.set(actor, worker);
  });
  await load.settle(connection, population.running);

  async function replaceActor(): Promise<void> {
    const [old, fresh] = [takeAny(load.suspended), nextActor++];
    await connection.call(Control.method.deleteActor, {
      actor: { atespace: ATESPACE, name: actorName(old) },
    });
    hosts.delete(old);
    await createActor(connection, fresh);
    load.suspended.push(fresh);
  }
  async function replaceWorker(): Promise<void> {
    const old = oldestWorker++;
    await connection.call(Control.method.deleteWorker, { worker: { name: workerName(old) } });
    await addWorker(connection, old + population.workers);
  }
  async function beat(): Promise<void> {
    await repeat(BEAT.calls, () => load.call(connection));
    await repeat(BEAT.actors, replaceActor);
    await load.suspendEach(connection, (actor) => (hosts.get(actor) ?? NaN) < oldestWorker + BEAT.workers);
    await repeat(BEAT.workers, replaceWorker);
    await load.settle(connection, population.running);
  }
  return { beat, audit: () => load.audit(connection, population) };
}

function databaseMegabytes(db: string): number {
  return (statSync(db).size + statSync(`${db}-wal`).size) / 1e6;
}
