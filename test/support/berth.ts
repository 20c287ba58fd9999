import { setTimeout } from "node:timers/promises";
import { pino } from "pino";
import { test as base, onTestFinished } from "vitest";
import { startServer } from "../../src/server/server.js";
import { createDatabase, type TestDatabase } from "./database.js";
import { Driver } from "./driver.js";

type Config = Parameters<typeof startServer>[0];

/** A server in this process, on free loopback ports. */
export class Berth extends Driver {
  /** Every line logged so far, parsed. */
  readonly logs: Record<string, unknown>[] = [];
  #config: Config;
  #server?: Awaited<ReturnType<typeof startServer>>;

  constructor(config: Config) {
    super();
    this.#config = { listen: "127.0.0.1:0", httpListen: "127.0.0.1:0", ...config };
  }

  get running() {
    return this.#server !== undefined;
  }

  /** Starts the server, stopping it first if need be. The database stays; the ports and the client are new. */
  async restart(changes: Config = {}) {
    await this.stop();
    this.#config = { ...this.#config, ...changes };
    const log = pino({}, { write: (line) => this.logs.push(JSON.parse(line)) });
    this.#server = await startServer(this.#config, log);
    this.connect(this.#server.grpcAddress, this.#server.httpAddress);
  }

  /** As `restart`, on the ports that it last had, so that agents and clients can find it again. */
  async restartInPlace(changes: Config = {}) {
    const config = { listen: this.grpcAddress, httpListen: this.httpAddress, ...changes };
    // While the port is free, the system may lend it to another test's outgoing connection.
    for (let triesLeft = 200; ; triesLeft--) {
      try {
        return await this.restart(config);
      } catch (error) {
        if (triesLeft === 0 || !String(error).includes("already in use")) throw error;
        await setTimeout(100);
      }
    }
  }

  async stop() {
    const server = this.#server;
    if (!server) return;
    this.#server = undefined;
    this.client.close();
    await server.stop();
  }
}

/** Starts a further server, which is stopped when the test ends. */
export async function startBerth(config: Config) {
  const berth = new Berth(config);
  onTestFinished(() => berth.stop());
  await berth.restart();
  return berth;
}

async function withDatabase(use: (database: TestDatabase) => Promise<void>) {
  const database = await createDatabase();
  await use(database);
  await database.drop();
}

async function withBerth(config: Config, use: (berth: Berth) => Promise<void>) {
  const berth = new Berth(config);
  await berth.restart();
  await use(berth);
  try {
    if (!berth.running) await berth.restart();
    await berth.checkLedger();
  } finally {
    await berth.stop();
  }
}

interface Fixtures {
  /** Set it for a file with `test.extend`, inside a `describe` with `test.override`, or in a test with `berth.restart`. */
  config: Config;
  database: TestDatabase;
  /** A server of the test's own, whose ledger is audited afterwards. */
  berth: Berth;
  /** One server for the whole file, for long tables of cases that do not disturb one another. */
  shared: Berth;
}

/* eslint-disable no-empty-pattern -- vitest reads a fixture's needs from its first parameter. */
export const test = base.extend<Fixtures>({
  config: {},
  database: ({}, use) => withDatabase(use),
  berth: ({ config, database }, use) => withBerth({ db: database.location, ...config }, use),
  shared: [({}, use) => withDatabase(({ location }) => withBerth({ db: location }, use)), { scope: "file" }],
});
