import { createHash, randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Bundle } from "../../src/agent/drivers/oci/bundle.js";
import { checkHost } from "../../src/agent/drivers/oci/host-check.js";
import { type OciRuntime, RUNTIMES } from "../../src/agent/drivers/oci/runtimes.js";
import { runTool } from "../../src/agent/host/run-tool.js";
import { GUEST_PORT } from "../../src/model/guest.js";
import { present } from "../../src/model/refs.js";
import { IMAGE_PROBE } from "../../test/sandboxes/image.js";
import { runCommand } from "../access/guest.js";
import { placementsBesideTraffic } from "../access/placements.js";
import { Site } from "../access/site.js";
import type { Case, Schedule } from "../case.js";
import { atMost, figure, under, withRange } from "../report.js";
import { BareBundle } from "../sandbox/bare.js";
import { buildCounterImage } from "../sandbox/image.js";
import { startBerth } from "../servers.js";
import { median } from "../statistics.js";
import { peakResidentMegabytes } from "../usage.js";

const COMMAND_RATIO_MAX = 1;
const WAKE_RATIO_MAX = 1.3;
/** "Flat": eight times the bytes may raise a process's peak by this much, which leaves room for the collector. */
const MEMORY_RATIO_MAX = 1.25;
const GUEST_MEGABYTES_MAX = 50;
const GUEST_START_MS_MAX = 300;
const COMMANDS_PER_ROUND = 10;
/** The guest prepares for the next command after each one. That work must not slow the other side of a pair. */
const COMMAND_PAUSE_MS = 200;
const STARTS_PER_ROUND = 2;
const MEBIBYTE = 2 ** 20;

export const access: Case = {
  name: "access",
  summary: "commands, wakes and copies through the gateway, and the guest's cost; needs root",
  onlyIfNamed: true,
  run,
};

async function run(schedule: Schedule): Promise<string[]> {
  const { rounds, tiny } = schedule;
  const runtimes = Object.values<OciRuntime>(RUNTIMES);
  for (const runtime of runtimes) await checkHost(runtime);
  const images = buildCounterImage();
  const lines = tiny ? ["a tiny run: its figures mean nothing"] : [];
  const server = await startBerth();
  for (const runtime of runtimes) {
    const site = await Site.start(server, runtime, images);
    if (runtime.checkpoints) {
      // First, since a checkpoint would raise the agent's peak and hide what the copy adds to it.
      lines.push(...(await copies(site, tiny ? 16 : 1024)));
      lines.push(...(await commands(site, rounds * COMMANDS_PER_ROUND)));
      lines.push(...(await wakes(site, rounds * STARTS_PER_ROUND)));
    }
    lines.push(...(await guestCost(site, rounds * STARTS_PER_ROUND)));
    await site.stop();
  }
  await server.stop();
  return [...lines, ...(await placementsBesideTraffic(images, schedule))];
}

async function copies(site: Site, mebibytes: number): Promise<string[]> {
  const peaks = (): number[] => [site.gateway.pid, site.worker.pid].map(peakResidentMegabytes);
  await site.createActor("copies", { keepsMemory: false });
  await copyBothWays(site, mebibytes / 8);
  const before = peaks();
  const rates = await copyBothWays(site, mebibytes);
  const after = peaks();
  await runCommand(site, "copies", ["rm", "/tmp/copy"]);
  await site.suspend("copies");
  return [
    `copy of ${figure(mebibytes, 0)} MiB: ${rates}`,
    ...["gateway", "agent"].map((name, index) => {
      const [small = NaN, large = NaN] = [before[index], after[index]];
      const what = `${name}'s peak, ${figure(large, 0)} MB, over that after an eighth of the bytes`;
      return atMost(what, [large / small], MEMORY_RATIO_MAX);
    }),
  ];
}

/** Writes a file into the sandbox and reads it back. Gives both rates. */
async function copyBothWays(site: Site, mebibytes: number): Promise<string> {
  const chunk = randomBytes(MEBIBYTE);
  const body = Array.from({ length: mebibytes }, () => chunk);
  const file = { port: GUEST_PORT, path: "/files?path=/tmp/copy" };
  const [sent, received] = [createHash("sha256"), createHash("sha256")];
  for (const each of body) sent.update(each);
  const inMs = await timeMs(async () => text(await site.call("copies", { ...file, body })));
  const outMs = await timeMs(async () => {
    for await (const each of await site.call("copies", file)) received.update(each as Buffer);
  });
  if (sent.digest("hex") !== received.digest("hex")) throw new Error("a file came back changed");
  const rate = (ms: number): string => `${figure((mebibytes * MEBIBYTE) / 1000 / ms, 0)} MB/s`;
  return `${rate(inMs)} in, ${rate(outMs)} out`;
}

async function commands(site: Site, pairs: number): Promise<string[]> {
  await site.createActor("commands", { keepsMemory: false });
  await site.resume("commands");
  const { runtime } = site;
  const bundle = site.worker.bundle();
  const words = ["/bin/echo", "ran"];
  const exec = [
    "--root",
    join(bundle, "state"),
    ...runtime.flags,
    "exec",
    `berth-${basename(bundle)}`,
    ...words,
  ];
  const timeEcho = (command: () => Promise<string | Buffer>): Promise<number> =>
    timeMs(async () => {
      if (String(await command()) !== "ran\n") throw new Error("a command printed something else");
    });
  const throughGateway = (): Promise<number> => timeEcho(() => runCommand(site, "commands", words));
  const throughRuntime = (): Promise<number> => timeEcho(() => runTool(runtime.program, exec));
  const timed = await inPairs(
    pairs,
    () => sleep(COMMAND_PAUSE_MS).then(throughGateway),
    () => sleep(COMMAND_PAUSE_MS).then(throughRuntime),
  );
  const unpausedMs: number[] = [];
  while (unpausedMs.length < pairs) unpausedMs.push(await throughGateway());
  await site.suspend("commands");
  return [
    ...compare("command", "runsc exec", timed, COMMAND_RATIO_MAX),
    `commands with no pause between them: Berth ${withRange(unpausedMs, 0)} ms`,
  ];
}

async function wakes(site: Site, pairs: number): Promise<string[]> {
  const { port, path: probePath } = IMAGE_PROBE.httpGet;
  const get = async (path: string): Promise<string> => text(await site.call("wakes", { port, path }));
  let counted = 0;
  async function count(): Promise<void> {
    const answer = await get("/cgi-bin/count");
    if (Number(answer) !== ++counted) throw new Error(`a sandbox counted "${answer}", and not ${counted}`);
  }
  async function wake(): Promise<number> {
    const ms = await timeMs(() => get(probePath));
    await count();
    await site.suspend("wakes");
    return ms;
  }
  await site.createActor("wakes");
  await count();
  const bare = await BareBundle.copy(site.runtime, site.worker.bundle(), site.worker.spare);
  await site.suspend("wakes");
  await bare.checkpoint();
  const timed = await inPairs(pairs, wake, () => bare.timeToReady(true));
  return compare("wake on request, with a snapshot cache", "restore", timed, WAKE_RATIO_MAX);
}

/** What a cold start takes with the guest, less what the same workload's takes without it. */
async function guestCost(site: Site, pairs: number): Promise<string[]> {
  const { sandboxClass } = site.runtime;
  const [guest, plain] = [`${sandboxClass}-guest`, `${sandboxClass}-plain`];
  await site.createActor(guest, { keepsMemory: false });
  await site.createActor(plain, { keepsMemory: false, interactive: false });
  async function start(name: string): Promise<{ ms: number; megabytes: number }> {
    const ms = await timeMs(() => site.resume(name));
    const { version, memory } = present(await new Bundle(site.worker.bundle()).readRecord()).cgroup;
    const bytes = readFileSync(
      join(memory, version === 1 ? "memory.usage_in_bytes" : "memory.current"),
      "utf8",
    );
    await site.suspend(name);
    return { ms, megabytes: Number(bytes) / 1e6 };
  }
  const timed = await inPairs(
    pairs,
    () => start(guest),
    () => start(plain),
  );
  const added = (key: "ms" | "megabytes"): number => median(timed.map(([on, off]) => on[key] - off[key]));
  return [
    under(`${sandboxClass}: the guest adds`, added("ms"), GUEST_START_MS_MAX, "ms to a start"),
    under(`${sandboxClass}: the guest adds`, added("megabytes"), GUEST_MEGABYTES_MAX, "MB to the cgroup"),
  ];
}

/** Runs two things in turn, after one pair that warms them up. */
async function inPairs<Figure>(
  pairs: number,
  first: () => Promise<Figure>,
  second: () => Promise<Figure>,
): Promise<[Figure, Figure][]> {
  const results: [Figure, Figure][] = [];
  for (let pair = 0; pair <= pairs; pair++) results.push([await first(), await second()]);
  return results.slice(1);
}

function compare(what: string, baseline: string, pairsMs: [number, number][], ratioMax: number): string[] {
  const [berthMs, bareMs] = [pairsMs.map(([berth]) => berth), pairsMs.map(([, bare]) => bare)];
  return [
    `${what}: Berth ${withRange(berthMs, 0)} ms, bare ${baseline} ${withRange(bareMs, 0)} ms, in ${pairsMs.length} pairs`,
    atMost(
      `${what} over bare ${baseline}`,
      pairsMs.map(([berth, bare]) => berth / bare),
      ratioMax,
    ),
  ];
}

async function timeMs(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}
