import { present } from "../src/model/refs.js";
import { type Contents, startSeeded } from "./bulk.js";
import type { Contender } from "./case.js";
import type { Connection } from "./connection.js";
import { auditLedger } from "./ledger.js";
import { resumeActor, suspendActor } from "./lifecycle.js";
import { repeat } from "./load.js";
import { actorFrame } from "./names.js";
import { indexOfWorker } from "./seed.js";
import { type Server, startBerth } from "./servers.js";

export interface Population extends Contents {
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

/**
 * A load whose calls take turns to resume a random suspended actor and to suspend a random running one.
 * An actor with a call in flight is in neither list, so every call must change the ledger.
 */
export class Churn {
  running: number[] = [];
  /** How many times `call` was made. */
  calls = 0;

  /** `onPlaced` is given the indexes of each resumed actor and its worker, and may throw. */
  constructor(
    readonly suspended: number[],
    private readonly onPlaced?: (actor: number, worker: number) => void,
    private readonly requestFor = actorFrame,
  ) {}

  call(connection: Connection): Promise<void> {
    return this.calls++ % 2 === 0
      ? this.#resume(connection)
      : this.#suspend(connection, takeAny(this.running));
  }

  /** Resumes or suspends actors until this many run. */
  settle(connection: Connection, running: number): Promise<void> {
    const shortfall = running - this.running.length;
    return repeat(Math.abs(shortfall), () =>
      shortfall > 0 ? this.#resume(connection) : this.#suspend(connection, takeAny(this.running)),
    );
  }

  async suspendEach(connection: Connection, chosen: (actor: number) => boolean): Promise<void> {
    const leaving = this.running.filter(chosen);
    this.running = this.running.filter((actor) => !chosen(actor));
    await Promise.all(leaving.map((actor) => this.#suspend(connection, actor)));
  }

  /** Rejects unless the ledger holds `contents`, with only this load's actors running. */
  audit(connection: Connection, { workers, actors }: Contents): Promise<string> {
    return auditLedger(connection, { workers, actors, assignments: this.running.length });
  }

  async #resume(connection: Connection): Promise<void> {
    const actor = takeAny(this.suspended);
    const { worker } = await resumeActor(connection, actor, this.requestFor(actor));
    this.onPlaced?.(actor, indexOfWorker(worker?.name ?? ""));
    this.running.push(actor);
  }

  async #suspend(connection: Connection, actor: number): Promise<void> {
    await suspendActor(connection, actor, this.requestFor(actor));
    this.suspended.push(actor);
  }
}

/** A new Berth, with a churn of all its actors. */
export async function churn(
  population: Population,
  { label = `${population.workers.toLocaleString("en")} workers`, db, servers = 1 }: Setup = {},
): Promise<Contender> {
  const server = await startSeeded(population, { db });
  const replicas = await Promise.all(Array.from({ length: servers - 1 }, () => startBerth(db)));
  const all = [server, ...replicas];
  const load = await startChurn(server, population);
  return {
    label,
    server,
    replicas,
    call: () => load.call(present(all[Math.floor(Math.random() * all.length)]).connection),
    audit: () => load.audit(server.connection, population),
  };
}

/** Resumes the share of a seeded server's actors that is to be running. */
export async function startChurn({ connection }: Server, { actors, running }: Population): Promise<Churn> {
  const load = new Churn(indexes(actors));
  await load.settle(connection, running);
  return load;
}

export function indexes(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

/** Removes a random member in constant time. */
export function takeAny(members: number[]): number {
  const position = Math.floor(Math.random() * members.length);
  const taken = members[position];
  const last = members.pop();
  if (taken === undefined || last === undefined) throw new Error("too few actors for the calls in flight");
  if (position < members.length) members[position] = last;
  return taken;
}
