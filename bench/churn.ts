import type { Contender } from "./case.js";
import type { Connection } from "./connection.js";
import { auditLedger } from "./ledger.js";
import { resumeActor, suspendActor } from "./lifecycle.js";
import { repeat } from "./load.js";
import { seedWorkers } from "./seed.js";
import { startBerth } from "./servers.js";
import { startWithActors } from "./stored-actors.js";

interface Population {
  readonly workers: number;
  readonly actors: number;
  /** How many of the actors run at any moment. */
  readonly running: number;
}

interface Setup {
  readonly label?: string;
  /** An empty PostgreSQL database, in place of a SQLite file. */
  readonly db?: string;
  /** How many servers share it. Each call goes to a random one. */
  readonly servers?: number;
}

interface Churn {
  readonly call: (connection: Connection) => Promise<void>;
  /** How many times `call` was made. */
  readonly calls: () => number;
  /** `otherActors` is how many the ledger should hold besides the population, none of them running. */
  readonly audit: (connection: Connection, otherActors?: number) => Promise<string>;
}

/** A new Berth under the load of `seedChurn`. */
export async function churn(
  population: Population,
  { label = `${population.workers.toLocaleString("en")} workers`, db, servers = 1 }: Setup = {},
): Promise<Contender> {
  const server = await startWithActors(population.actors, db);
  const replicas = await Promise.all(Array.from({ length: servers - 1 }, () => startBerth(db)));
  const load = await seedChurn(server.connection, population);
  return {
    label,
    server,
    replicas,
    call: () => load.call((replicas[Math.floor(Math.random() * servers)] ?? server).connection),
    audit: () => load.audit(server.connection),
  };
}

/**
 * Seeds the workers and a standing load, on a server that has the actors: calls take turns to resume a random suspended actor and to suspend a random
 * running one. An actor with a call in flight is in neither list, so every call must change the ledger.
 */
export async function seedChurn(seeder: Connection, population: Population): Promise<Churn> {
  const { workers, actors } = population;
  const suspended = Array.from({ length: actors }, (_, index) => index);
  const running: number[] = [];
  let calls = 0;

  async function resume(connection: Connection): Promise<void> {
    const index = takeAny(suspended);
    await resumeActor(connection, index);
    running.push(index);
  }

  async function suspend(connection: Connection): Promise<void> {
    const index = takeAny(running);
    await suspendActor(connection, index);
    suspended.push(index);
  }

  await seedWorkers(seeder, workers);
  await repeat(population.running, () => resume(seeder));
  return {
    call: (connection) => (calls++ % 2 === 0 ? resume(connection) : suspend(connection)),
    calls: () => calls,
    audit: (connection, otherActors = 0) =>
      auditLedger(connection, { workers, actors: actors + otherActors, assignments: running.length }),
  };
}

/** Removes a random member in constant time. */
function takeAny(members: number[]): number {
  const position = Math.floor(Math.random() * members.length);
  const taken = members[position];
  const last = members.pop();
  if (taken === undefined || last === undefined) throw new Error("too few actors for the calls in flight");
  if (position < members.length) members[position] = last;
  return taken;
}
