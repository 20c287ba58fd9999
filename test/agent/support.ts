import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { removeTree } from "../../src/agent/host/files.js";
import { runProcessAgent } from "../../src/agent/drivers/process/process-agent.js";
import { ActorState, createBerthClient } from "../../src/index.js";
import { runCli } from "../cli/run-cli.js";
import { test as base } from "../support/berth.js";
import { type Driver, ref } from "../support/driver.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const COUNTER = {
  command: [process.execPath, join(ROOT, "examples/counter.mjs")],
  wakeupProbe: { httpGet: { path: "/ready", port: 8080 } },
};

export const WORKLOAD = {
  command: [process.execPath, join(ROOT, "test/gateway/workload.mjs")],
  wakeupProbe: { httpGet: { port: 8080 } },
};

/** Agents with the process driver, which share a snapshot directory, and the workloads that they run. */
export class Host {
  readonly directory = realpathSync(mkdtempSync(join(tmpdir(), "berth-agent-")));
  readonly snapshots = join(this.directory, "snapshots");
  readonly #stops: (() => Promise<unknown>)[] = [];

  constructor(readonly berth: Driver) {}

  /** An agent in this process. Stopping it is what SIGTERM does. */
  async agent(worker: string, until = "registered", options = {}) {
    const client = createBerthClient({ server: this.berth.grpcAddress });
    const abort = new AbortController();
    const lines: string[] = [];
    const done = runProcessAgent({
      client,
      worker,
      create: true,
      capacity: { actors: 8 },
      dataDir: join(this.directory, worker),
      snapshotDir: this.snapshots,
      log: { info: (line) => lines.push(line), warn: (line) => lines.push(line) },
      signal: abort.signal,
      ...options,
    }).finally(() => client.close());
    const stop = () => (abort.abort(), done);
    await Promise.race([done, expect.poll(() => lines.join()).toContain(until)]);
    this.#stops.push(stop);
    return { stop, log: () => lines.join("\n") };
  }

  /** The exit code and the output of a command, which runs in this process. */
  async run(line: string) {
    const { code, stdout, stderr } = await runCli(line, { env: { BERTH_SERVER: this.berth.grpcAddress } });
    return `${code} ${stderr}${stdout}`;
  }

  /** The real command line, in a process of its own. That is slow to start, so use it only where a process matters. */
  spawn(args: string[], env: Record<string, string> = {}) {
    const child = spawn(process.execPath, [join(ROOT, "dist/src/cli/main.js"), ...args], {
      cwd: ROOT,
      env: { PATH: process.env.PATH, TMPDIR: this.directory, BERTH_SERVER: this.berth.grpcAddress, ...env },
    });
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
    const exited = once(child, "close").then(([code]) => code);
    const kill = (signal: NodeJS.Signals) => (child.kill(signal), exited);
    this.#stops.push(() => kill("SIGTERM"));
    return { exited, kill, output: () => output };
  }

  spawnAgent(worker: string, env: Record<string, string> = { BERTH_CREATE: "1" }) {
    const store = env.BERTH_SNAPSHOT_STORE ? [] : ["--snapshot-dir", this.snapshots];
    const directories = ["--data-dir", join(this.directory, worker), ...store];
    return this.spawn(["agent", "--name", worker, "--driver", "process", ...directories], env);
  }

  /** Creates an actor and a template of the same name, which has the durable directory `data`. */
  async actor(name: string, container: object, template: object = {}) {
    await this.berth.control.createActorTemplate({
      actorTemplate: {
        metadata: ref(name),
        sandboxConfig: { sandboxClass: "process" },
        containers: [{ name: "app", ...container }],
        volumes: [{ name: "data", durableDir: {} }],
        ...template,
      },
    });
    await this.berth.actor(name, { template: name });
  }

  async status(name: string) {
    return (await this.berth.getActor(name)).status!;
  }

  /** Asks the counter for its next number. */
  async count(name: string) {
    const response = await fetch(`http://${(await this.status(name)).workerAssignment!.address}/`);
    return Number(await response.text());
  }

  /** Waits for an actor to crash, and gives the cause. */
  async crashOf(name: string) {
    await expect.poll(async () => ActorState[(await this.status(name)).state]).toBe("CRASHED");
    const { conditions, crash } = await this.status(name);
    return { reason: conditions.find(({ type }) => type === "Ready")!.reason, message: crash!.message };
  }

  list(...path: string[]) {
    return readdirSync(join(this.directory, ...path)).sort();
  }

  async close() {
    await Promise.all(this.#stops.map((stop) => stop()));
    await removeTree(this.directory);
  }
}

/** An orphan that has been killed stays in the table until init gets round to it. */
export function isAlive(pid: number) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export const test = base.extend<{ host: Host }>({
  host: async ({ berth }, use) => {
    const host = new Host(berth);
    await use(host);
    await host.close();
  },
});
