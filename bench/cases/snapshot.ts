import { randomBytes } from "node:crypto";
import { appendFileSync, mkdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { removeTree } from "../../src/agent/host/files.js";
import type { Case, Schedule } from "../case.js";
import { auditLedger } from "../ledger.js";
import { describe, type RunningActor, secondsOf, shell, startActor, type Times } from "../process-actor.js";
import { atMost, figure, under, withRange } from "../report.js";
import { startBerth } from "../servers.js";
import { peakResidentMegabytes } from "../usage.js";

const SMALL_FILES = 80_000;
const SMALL_FILE_BYTES = 2048;
const FILES_PER_DIRECTORY = 200;
const TAR_RATIO_MAX = 3;
/** The smaller size already fills every buffer, so memory that grows with the data shows as a difference. */
const LARGE_MEBIBYTES = [256, 1024] as const;
/** Allows for the garbage collector's timing. An agent that held the file in memory would grow by 805 MB. */
const GROWTH_MEGABYTES_MAX = 50;

const TAR_SAVE = 'tar -c -C "$1" . | tee saved.tar | sha256sum > saved.sum; sync saved.tar saved.sum .';
const TAR_RESTORE =
  "mkdir restored; sha256sum -c saved.sum < saved.tar & tar -xf saved.tar -C restored; wait $!";

export const snapshot: Case = {
  name: "snapshot",
  summary: "suspend and resume of 80,000 files beside tar, and of 1 GiB",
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

/** Random hex digits, since the compressor would pass over zeros or random bytes with little work. */
function halfCompressible(bytes: number): string {
  return randomBytes(bytes / 2).toString("hex");
}
