import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Replica, type Surroundings } from "./replica.js";
import type { Stage } from "./round.js";
import { until } from "./until.js";

/** Room for all that the round writes. */
const DISK_MB = 48;
/** How long the clients work before the disk fills, and how long it stays full. */
const SPELL_MS = 1000;

/** One server on SQLite, whose disk fills up. */
export async function diskStage(surroundings: Surroundings): Promise<Stage> {
  const { scratch } = surroundings;
  const directory = join(scratch.directory, "disk");
  const db = join(directory, "berth.db");
  const server = new Replica(db, surroundings);
  mkdirSync(directory);
  const mayMount = process.getuid?.() === 0;
  const mount = ["-t", "tmpfs", "-o", `size=${DISK_MB}m`, "tmpfs", directory];
  const mounted = mayMount && spawnSync("mount", mount).status === 0;
  if (mounted) scratch.mounted(directory);
  console.error(mounted ? "the disk is a tmpfs" : "no tmpfs can be mounted, so a file size limit stands in");
  const disk = mounted ? ballast(join(directory, "ballast")) : sizeLimit(server, `${db}-wal`);
  await server.start();

  async function fill(meanwhile: () => Promise<void>) {
    await sleep(SPELL_MS);
    disk.fill();
    await until("the server finds its disk full", async () => !(await server.ready()));
    const fullMs = performance.now();
    await sleep(SPELL_MS);
    await meanwhile();
    return fullMs;
  }

  async function fullDisk() {
    return { victims: [0], fullMs: await fill(async () => disk.free()) };
  }

  /** What was acknowledged must be in the file, and not only in the process. */
  async function killOnFullDisk() {
    await fill(() => server.kill());
    // A file size limit has ended with the process.
    if (mounted) disk.free();
    await server.start();
    return { victims: [0] };
  }

  return {
    replicas: [server],
    faults: {
      "full disk": { weight: 1, inflict: fullDisk },
      "kill on a full disk": { weight: 1, inflict: killOnFullDisk },
    },
    close: () => server.kill(),
  };
}

function ballast(path: string) {
  return {
    fill() {
      try {
        writeFileSync(path, Buffer.alloc(DISK_MB * 2 ** 20));
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== "ENOSPC") throw error;
      }
    },
    free: () => rmSync(path),
  };
}

/** Every commit appends to the WAL, so a limit at its present size refuses them all. */
function sizeLimit(server: Replica, wal: string) {
  const limit = (bytes: number | string) =>
    void execFileSync("prlimit", [`--pid=${server.pid}`, `--fsize=${bytes}:`]);
  return { fill: () => limit(statSync(wal).size), free: () => limit("unlimited") };
}
