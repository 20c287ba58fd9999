import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, mkdirSync, mkdtempSync, readdirSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { Control } from "../../gen/ateapi/service_pb.js";
import { removeTree } from "../../src/agent/host/files.js";
import type { Case, Schedule } from "../case.js";
import type { Connection } from "../connection.js";
import { auditLedger } from "../ledger.js";
import { suspendActor } from "../lifecycle.js";
import { actorFrame, actorName, ATESPACE } from "../names.js";
import { atMost, figure, under, withRange } from "../report.js";
import { removeScratchLast } from "../scratch.js";
import { BERTH_MAIN, berthNodeFlags, cleanEnvironment, startBerth } from "../servers.js";
import { untilClear } from "../until.js";
import { peakResidentMegabytes } from "../usage.js";

const SMALL_FILES = 80_000;
const SMALL_FILE_BYTES = 2048;
const FILES_PER_DIRECTORY = 200;
const TAR_RATIO_MAX = 3;
/** The smaller size already fills every buffer, so memory that grows with the data shows as a difference. */
const LARGE_MEBIBYTES = [256, 1024] as const;
/** Room for the garbage collector's timing, and a small part of the 805 MB that the larger size adds. */
const GROWTH_MEGABYTES_MAX = 50;
const POLL_MS = 20;

/** It ends when its files go, so that an interrupted run leaves no process. */
const WORKLOAD = ["sh", "-c", 'while [ -d "$BERTH_VOLUMES" ]; do sleep 1; done'];
const TAR_SAVE = 'tar -c -C "$1" . | tee saved.tar | sha256sum > saved.sum; sync saved.tar saved.sum .';
const TAR_RESTORE =
  "mkdir restored; sha256sum -c saved.sum < saved.tar & tar -xf saved.tar -C restored; wait $!";
const CHECKSUM = 'cd "$1"; find . -type f | sort | xargs cksum | cksum';

export const snapshot: Case = {
  name: "snapshot",
  summary: "suspend and resume of 80,000 files beside tar, and of 1 GiB; runs only if named",
  onlyIfNamed: true,
  run,
};

async function run({ rounds }: Schedule): Promise<string[]> {
  const server = await startBerth();
  const lines: string[] = [];
  for (const [index, measure] of [measureSmallFiles, measureLargeFile].entries()) {
    // Each has an agent of its own, whose peak memory is then its alone.
    const actor = await startActor(server.address, server.connection, index);
    lines.push(...(await measure(actor, rounds)));
    await actor.stop();
  }
  lines.push(
    `ledger sound: ${await auditLedger(server.connection, { workers: 2, actors: 2, assignments: 0 })}`,
  );
  await server.stop();
  return lines;
}

interface Times {
  readonly saveSeconds: number;
  readonly restoreSeconds: number;
}

interface RunningActor {
  readonly agentPid: number;
  /** Its durable directory, which is at a new path after each resume. */
  readonly volume: () => string;
  /** Suspends and resumes it, and rejects unless its files are then the same. */
  readonly cycle: () => Promise<Times>;
  readonly stop: () => Promise<void>;
}

async function measureSmallFiles({ volume, cycle }: RunningActor, rounds: number): Promise<string[]> {
  for (let file = 0; file < SMALL_FILES; file++) {
    const directory = join(volume(), String(Math.floor(file / FILES_PER_DIRECTORY)));
    if (file % FILES_PER_DIRECTORY === 0) mkdirSync(directory);
    appendFileSync(join(directory, String(file)), halfCompressible(SMALL_FILE_BYTES));
  }
  const berth: Times[] = [];
  const tar: Times[] = [];
  const ratios: number[] = [];
  const removals: number[] = [];
  for (let round = 0; round < rounds; round++) {
    const saveSeconds = await secondsOf(() => shell(TAR_SAVE, volume()));
    const restoreSeconds = await secondsOf(() => shell(TAR_RESTORE));
    const times = await cycle();
    // A suspend also removes the sandbox's files, which on some disks takes longer than saving them.
    removals.push(await secondsOf(() => removeTree(join(tmpdir(), "restored"))));
    tar.push({ saveSeconds, restoreSeconds });
    berth.push(times);
    ratios.push((times.saveSeconds + times.restoreSeconds) / (saveSeconds + restoreSeconds));
  }
  return [
    `${figure(SMALL_FILES, 0)} files of 2 KB; medians of ${rounds} rounds, with their ranges`,
    `Berth: ${describe(berth)}`,
    `tar: ${describe(tar)}`,
    `removing as many files, as Berth's save does and tar's does not: ${withRange(removals, 2)} s`,
    atMost("save and restore, over tar's", ratios, TAR_RATIO_MAX),
  ];
}

async function measureLargeFile({ agentPid, volume, cycle }: RunningActor): Promise<string[]> {
  const lines = [`an idle agent's peak memory: ${figure(peakResidentMegabytes(agentPid), 0)} MB`];
  let [written, growthMegabytes, lastPeak] = [0, 0, 0];
  for (const mebibytes of LARGE_MEBIBYTES) {
    for (; written < mebibytes; written++) appendFileSync(join(volume(), "large"), halfCompressible(2 ** 20));
    const times = await cycle();
    const peak = peakResidentMegabytes(agentPid);
    [growthMegabytes, lastPeak] = [peak - lastPeak, peak];
    const seconds = `save ${figure(times.saveSeconds, 1)} s, restore ${figure(times.restoreSeconds, 1)} s`;
    lines.push(`one file of ${figure(mebibytes, 0)} MiB: ${seconds}, the agent's peak ${figure(peak, 0)} MB`);
  }
  return [...lines, under("the larger file adds", growthMegabytes, GROWTH_MEGABYTES_MAX, "MB")];
}

/** Starts the built `berth agent` with the process driver, and resumes a new actor on it. */
async function startActor(server: string, connection: Connection, index: number): Promise<RunningActor> {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), "worker-")));
  const sandboxes = join(directory, "data/sandboxes");
  const flags = ["--server", server, "--create", "--name", `worker-${index}`, "--driver", "process"];
  const places = ["--data-dir", "data", "--snapshot-dir", "snapshots"];
  const agent = spawn(process.execPath, [...berthNodeFlags, BERTH_MAIN, "agent", ...flags, ...places], {
    cwd: directory,
    env: cleanEnvironment(),
  });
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

/** Random hex digits, since the compressor would pass over zeros or random bytes with little work. */
function halfCompressible(bytes: number): string {
  return randomBytes(bytes / 2).toString("hex");
}

/** Flushes the disk first, so that no step pays for the writes of the one before. */
async function secondsOf(step: () => Promise<unknown>): Promise<number> {
  await shell("sync --file-system .");
  const startMs = performance.now();
  await step();
  return (performance.now() - startMs) / 1000;
}

async function shell(script: string, argument = ""): Promise<string> {
  const args = ["-e", "-o", "pipefail", "-c", script, "bash", argument];
  return (await promisify(execFile)("bash", args, { cwd: tmpdir() })).stdout;
}

function describe(times: readonly Times[]): string {
  const range = (step: keyof Times): string =>
    withRange(
      times.map((each) => each[step]),
      2,
    );
  return `save ${range("saveSeconds")} s, restore ${range("restoreSeconds")} s`;
}
