import { runAgent } from "../../src/agent/session/agent.js";
import { reasonOf } from "../../src/client/errors.js";
import { pass, random } from "./chance.js";
import { Route } from "./network.js";
import { type Files, SandboxDriver, type Workload } from "./sandbox-driver.js";
import { cpus, WORKER_CPUS, WORKER_SLOTS, type WorkerPlan } from "./settings.js";
import type { World } from "./world.js";

/** The refusals that a run can bring about, and on which an agent is right to exit. */
const EXIT_REASONS = ["AGENT_REPLACED", "SANDBOX_CLASS_MISMATCH", "WORKER_HOSTS_ACTORS"];

interface AgentProcess {
  readonly route: Route;
  readonly driver: SandboxDriver;
  readonly stop: AbortController;
  readonly exited: Promise<void>;
}

/** A host that runs the real agent library for one worker. Its disk outlasts everything. */
export class Machine {
  readonly workloads = new Map<string, Workload>();
  readonly disk: Files = new Map();
  /** Absent while it is being restarted, and once it is retired. */
  process: AgentProcess | undefined;
  /** Its agent was refused for good, and its owner has switched it off. */
  retired = false;
  /** Until then every start fails, and the host is to blame. */
  brokenUntilMs = 0;
  /** Until then its disk is full. */
  fullUntilMs = 0;

  constructor(
    private readonly world: World,
    readonly plan: WorkerPlan,
  ) {
    this.#start();
  }

  async restart(how: "cleanly" | "by crashing" | "by losing power", downMs: number) {
    const { process } = this;
    if (!process) return;
    this.process = undefined;
    if (how === "cleanly") {
      process.stop.abort();
      await process.exited;
    }
    process.driver.dead = true;
    process.route.refusedUntilMs = Infinity;
    process.route.sever(how === "by losing power" ? "client" : "both");
    process.stop.abort();
    if (how === "by losing power") this.workloads.clear();
    await pass(downMs);
    if (!this.retired) this.#start();
  }

  #start() {
    const { journal, replicas } = this.world;
    const route = new Route(replicas, journal);
    const driver = new SandboxDriver(this.world, this);
    const stop = new AbortController();
    const exited = runAgent({
      client: route.client,
      worker: this.plan.name,
      driver,
      capacity: { actors: WORKER_SLOTS, resources: cpus(WORKER_CPUS) },
      create: true,
      signal: stop.signal,
      random,
    }).catch((error: unknown) => {
      const reason = reasonOf(error) ?? "";
      if (EXIT_REASONS.includes(reason)) journal.note(`agent exited with ${reason}`, this.plan.name);
      else journal.bug(`the agent of ${this.plan.name}`, error);
      driver.dead = true;
      this.process = undefined;
      this.retired = true;
      this.workloads.clear();
    });
    this.process = { route, driver, stop, exited };
  }
}
