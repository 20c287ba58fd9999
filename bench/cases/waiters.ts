import { Control } from "../../gen/ateapi/service_pb.js";
import { QUEUE_SECONDS_MAX } from "../../src/model/duration.js";
import { startSeeded } from "../bulk.js";
import type { Case, Contender } from "../case.js";
import { churn, startChurn } from "../churn.js";
import { Connection } from "../connection.js";
import { countWaiting } from "../ledger.js";
import { repeat } from "../load.js";
import { actorName } from "../names.js";
import { figure, reportContest } from "../report.js";
import { createTemplate, WORKER_CPUS } from "../seed.js";
import { untilClear } from "../until.js";

const population = { workers: 10_000, actors: 4_000, running: 2_000 };
const WAITERS = 10_000;
const SHAPES = 300;
/** The waiters' own, so that they can be listed apart. */
const ATESPACE = "waiting";
/** Each poll lists every waiter. */
const POLL_MS = 500;

export const waiters: Case = {
  name: "waiters",
  summary: "resume and suspend while 10,000 waiters of 300 shapes fit nowhere, beside an empty queue",
  run: (schedule) =>
    reportContest(
      { subject: crowded, baseline: () => churn(population, { label: "no waiters" }), ratioMin: 0.8 },
      schedule,
    ),
};

async function crowded(): Promise<Contender> {
  const server = await startSeeded(population);
  const { connection } = server;
  const load = await startChurn(server, population);
  await seedOversized(connection);

  // A waiter lasts only as long as its call.
  const held = new Connection(server.address, { silenceMsMax: QUEUE_SECONDS_MAX * 1000 });
  let ended: string | undefined;
  for (let index = 0; index < WAITERS; index++) {
    const actor = { atespace: ATESPACE, name: actorName(index) };
    held.call(Control.method.resumeActor, { actor, queueSeconds: QUEUE_SECONDS_MAX }).then(
      () => (ended ??= `${actor.name} was placed`),
      (error: Error) => (ended ??= error.message),
    );
  }
  async function shortfall(): Promise<string | undefined> {
    const waiting = await countWaiting(connection, ATESPACE);
    if (ended) throw new Error(`a waiter's call ended: ${ended}`);
    return waiting === WAITERS ? undefined : `only ${waiting} of ${WAITERS} actors are waiting`;
  }
  await untilClear(POLL_MS, shortfall);

  async function audit(): Promise<string> {
    const fault = await shortfall();
    if (fault) throw new Error(fault);
    const ledger = await load.audit(connection, { ...population, actors: population.actors + WAITERS });
    held.close();
    return `${ledger}; ${figure(WAITERS, 0)} still waiting`;
  }
  return { label: `${figure(WAITERS, 0)} waiters`, server, call: () => load.call(connection), audit };
}

/** Actors that want more cpu than any worker has. Room is the last rule, so these cost the most to turn down. */
async function seedOversized(connection: Connection): Promise<void> {
  const template = (shape: number): { atespace: string; name: string } => ({
    atespace: ATESPACE,
    name: `shape-${shape}`,
  });
  await connection.call(Control.method.createAtespace, { atespace: { metadata: { name: ATESPACE } } });
  await repeat(SHAPES, (index) =>
    createTemplate(connection, template(index), String(WORKER_CPUS + 1 + index)),
  );
  await repeat(WAITERS, async (index) => {
    // Shape by shape: queueing more shapes in turn than the scheduler caches would scan the fleet for each waiter.
    const actorTemplate = template(Math.floor((index * SHAPES) / WAITERS));
    await connection.call(Control.method.createActor, {
      actor: { metadata: { atespace: ATESPACE, name: actorName(index) }, actorTemplate },
    });
  });
}
