import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { bytesOfDeletedFiles, bytesOfTrees } from "../../usage/disk-bytes.js";
import type { Counters } from "../../usage/measure.js";
import type { Bundle } from "./bundle.js";
import { type CgroupPlace, processesIn } from "./cgroup.js";
import type { OciRuntime } from "./runtimes.js";

/** The memory is the working set, as the kubelet has it: all that is charged, less the file cache that lies unused. */
export async function cgroupCounters({ version, cpu, memory, all }: CgroupPlace): Promise<Counters> {
  if (version === 2) {
    return {
      cpuSeconds: (await numberIn(cpu, "cpu.stat", "usage_usec ")) / 1e6,
      memoryBytes: await workingSet(memory, "memory.current", "inactive_file "),
    };
  }
  // On v1 the cpu is counted in a hierarchy that may or may not be the one that limits it.
  const counted = all.find((directory) => existsSync(join(directory, "cpuacct.usage"))) ?? cpu;
  return {
    cpuSeconds: (await numberIn(counted, "cpuacct.usage")) / 1e9,
    memoryBytes: await workingSet(memory, "memory.usage_in_bytes", "total_inactive_file "),
  };
}

/** All that a sandbox has written to the worker's disk, with the files that it has deleted and still holds open. */
export async function sandboxDiskBytes(
  { directory, volumes, tmp }: Bundle,
  cgroup: CgroupPlace,
  { ownKernel }: OciRuntime,
  signal: AbortSignal,
): Promise<number> {
  const named = await bytesOfTrees([volumes, tmp], signal);
  let pids = await processesIn(cgroup.pids);
  // gVisor's kernel holds all the files, under /root. Each of its many helpers would show the same ones again.
  if (ownKernel && pids.length > 0) pids = [Number(await readFile(join(directory, "pid"), "utf8"))];
  // The tools are not the sandbox's own files. They are deleted when the next agent replaces them.
  const except = ownKernel ? "/root/.berth/" : "/.berth/";
  // The root is an overlay, and so a file system of its own.
  const places = [volumes, join(directory, "rootfs")];
  return named + (await bytesOfDeletedFiles(pids, { places, except }, signal));
}

async function workingSet(directory: string, chargedFile: string, unusedLabel: string): Promise<number> {
  const charged = await numberIn(directory, chargedFile);
  return Math.max(0, charged - (await numberIn(directory, "memory.stat", unusedLabel)));
}

async function numberIn(directory: string, file: string, label = ""): Promise<number> {
  const digits = new RegExp(`^${label}(\\d+)$`, "m").exec(await readFile(join(directory, file), "utf8"))?.[1];
  if (digits === undefined) throw new Error(`${file} has no figure for ${label}`);
  return Number(digits);
}
