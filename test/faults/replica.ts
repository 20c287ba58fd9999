import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { get } from "node:https";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import type { Access } from "./access.js";
import { GRACE_MS } from "./history.js";
import type { Scratch } from "./scratch.js";
import { until } from "./until.js";

const MAIN = fileURLToPath(new URL("../../dist/src/cli/main.js", import.meta.url));

/** These pages are only asked of a replica that is running. */
const PAGE_MS_MAX = 10_000;

/** What the servers of a round are started in. */
export interface Surroundings {
  readonly scratch: Scratch;
  readonly access: Access;
  readonly incidents: string[];
}

/** A real `berth serve`, which comes back on the port that it first took. */
export class Replica {
  address = "127.0.0.1:0";
  /** What every process of this replica has logged. */
  readonly log: string[] = [];
  #http = "";
  #child: ChildProcess | undefined;

  constructor(
    private readonly db: string,
    private readonly surroundings: Surroundings,
  ) {}

  get pid() {
    return this.#child!.pid!;
  }

  async start() {
    const { scratch, access, incidents } = this.surroundings;
    const flags = [`--db=${this.db}`, `--listen=${this.address}`, `--worker-grace=${GRACE_MS / 1000}s`];
    const child = spawn(
      process.execPath,
      [MAIN, "serve", "--http-listen=127.0.0.1:0", ...flags, ...access.serverFlags],
      {
        // No BERTH_* or PG* variable may steer it.
        env: {},
        stdio: ["ignore", "ignore", "pipe"],
      },
    );
    this.#child = child;
    this.#http = "";
    child.once("exit", scratch.adopt(child.pid!, "SIGKILL"));
    child.once("close", (code, signal) => {
      if (this.#child !== child) return;
      this.#child = undefined;
      incidents.push(`the replica on ${this.address} exited with ${code ?? signal}: ${this.log.at(-1)}`);
    });
    createInterface({ input: child.stderr }).on("line", (line) => {
      this.log.push(line);
      if (line.includes('"msg":"listening"')) ({ grpc: this.address, http: this.#http } = JSON.parse(line));
    });
    await until("a replica listens", () => this.#http || !this.#child);
    if (!this.#child) throw new Error("a replica did not start");
  }

  async ready() {
    return (await this.#page("/readyz")) === "ok\n";
  }

  async agents() {
    return Number(/^berth_agents_attached (\d+)/m.exec(await this.#page("/metrics"))![1]);
  }

  signal(signal: "SIGSTOP" | "SIGCONT") {
    this.#child?.kill(signal);
  }

  async kill() {
    const child = this.#child;
    this.#child = undefined;
    if (child?.kill("SIGKILL")) await once(child, "exit");
  }

  /** Stops it as an orchestrator does. */
  async terminate() {
    const child = this.#child!;
    this.#child = undefined;
    child.kill("SIGTERM");
    await until("a replica exits on SIGTERM", () => child.exitCode !== null || child.signalCode);
    if (child.exitCode !== 0)
      throw new Error(`a replica ended with ${child.exitCode ?? child.signalCode} on SIGTERM`);
  }

  async #page(path: string) {
    const options = {
      ca: this.surroundings.access.authority,
      agent: false,
      signal: AbortSignal.timeout(PAGE_MS_MAX),
    };
    const [response] = await once(get(`https://${this.#http}${path}`, options), "response");
    return text(response as IncomingMessage);
  }
}
