import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { Control } from "../gen/ateapi/service_pb.js";
import type { Connection } from "./connection.js";
import { suspendActor } from "./lifecycle.js";
import { actorFrame, actorName, ATESPACE } from "./names.js";
import { withRange } from "./report.js";
import { removeScratchLast } from "./scratch.js";
import { BERTH_MAIN, berthNodeFlags, cleanEnvironment } from "./servers.js";
import { untilClear } from "./until.js";

const POLL_MS = 20;

/** It ends when its files go, so that an interrupted run leaves no process. */
const WORKLOAD = ["sh", "-c", 'while [ -d "$BERTH_VOLUMES" ]; do sleep 1; done'];
const CHECKSUM = 'cd "$1"; find . -type f | sort | xargs cksum | cksum';

export interface Times {
  readonly saveSeconds: number;
  readonly restoreSeconds: number;
}

export interface RunningActor {
  readonly agentPid: number;
  /** Its durable directory, which is at a new path after each resume. */
  readonly volume: () => string;
  /** Suspends and resumes it, and rejects unless its files are then the same. */
  readonly cycle: () => Promise<Times>;
  readonly stop: () => Promise<void>;
}

/** Starts the built `berth agent` with the process driver, and resumes a new actor on it. `settings` are added to its environment. */
export async function startActor(
  server: string,
  connection: Connection,
  index: number,
  settings: Record<string, string> = {},
): Promise<RunningActor> {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), "worker-")));
  const sandboxes = join(directory, "data/sandboxes");
  const flags = ["--server", server, "--create", "--name", `worker-${index}`, "--driver", "process"];
  const agent = spawn(
    process.execPath,
    [...berthNodeFlags, BERTH_MAIN, "agent", ...flags, "--data-dir", "data"],
    {
      cwd: directory,
      env: { ...cleanEnvironment(), ...settings },
    },
  );
  const exited = once(agent, "exit");
  process.on("exit", () => agent.kill("SIGKILL"));
  removeScratchLast();
  let log = "";
  for (const output of [agent.stdout, agent.stderr]) output.on("data", (text) => (log += String(text)));
  await untilClear(POLL_MS, () => {
    if (agent.exitCode !== null) throw new Error(`the agent ended: ${log}`);
    return log.includes("registered with class") ? undefined : `the agent did not register: ${log}`;
  });

  const metadata = { atespace: ATESPACE, name: actorName(index) };
  await connection.call(Control.method.createActorTemplate, {
    actorTemplate: {
      metadata,
      sandboxConfig: { sandboxClass: "process" },
      containers: [{ name: "main", command: WORKLOAD }],
      volumes: [{ name: "data", durableDir: {} }],
    },
  });
  await connection.call(Control.method.createActor, { actor: { metadata, actorTemplate: metadata } });
  const resume = (): Promise<unknown> => connection.send(Control.method.resumeActor, actorFrame(index));
  const volume = (): string => join(sandboxes, readdirSync(sandboxes).join(), "volumes/data");
  await resume();

  async function cycle(): Promise<Times> {
    const before = await shell(CHECKSUM, volume());
    const saveSeconds = await secondsOf(() => suspendActor(connection, index));
    await untilClear(POLL_MS, () =>
      readdirSync(sandboxes).length > 0 ? "the sandbox is still there" : undefined,
    );
    const restoreSeconds = await secondsOf(resume);
    if ((await shell(CHECKSUM, volume())) !== before)
      throw new Error("the restored files differ from the saved");
    return { saveSeconds, restoreSeconds };
  }
  async function stop(): Promise<void> {
    await suspendActor(connection, index);
    await connection.call(Control.method.drainWorker, { worker: { name: `worker-${index}` } });
    agent.kill("SIGTERM");
    await exited;
  }
  return { agentPid: agent.pid ?? 0, volume, cycle, stop };
}

/** Flushes the disk first, so that no step pays for the writes of the one before. */
export async function secondsOf(step: () => Promise<unknown>): Promise<number> {
  await shell("sync --file-system .");
  const startMs = performance.now();
  await step();
  return (performance.now() - startMs) / 1000;
}

export async function shell(script: string, argument = ""): Promise<string> {
  const args = ["-e", "-o", "pipefail", "-c", script, "bash", argument];
  return (await promisify(execFile)("bash", args, { cwd: tmpdir() })).stdout;
}

export function describe(times: readonly Times[]): string {
  const range = (step: keyof Times): string =>
    withRange(
      times.map((each) => each[step]),
      2,
    );
  return `save ${range("saveSeconds")} s, restore ${range("restoreSeconds")} s`;
}
