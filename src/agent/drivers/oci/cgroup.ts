import { existsSync, readFileSync } from "node:fs";
import { mkdir, readFile, rmdir, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { z } from "zod";
import type { Resources } from "../../../../gen/ateapi/common_pb.js";
import { parseQuantity, toUnits } from "../../../model/quantity.js";
import { codeOf, ignoring } from "../../host/files.js";
import { waitFor } from "../../host/run-tool.js";
import { mountTable } from "./mounts.js";

const CONTROLLERS = ["cpu", "memory", "pids"] as const;
/** Threads count too, and under gVisor its own. Far more than a service needs, far less than a host has. */
const PROCESSES_MAX = 2048;
const CPU_PERIOD_MICROSECONDS = 100_000;
/** The least that the kernel takes. */
const CPU_QUOTA_MICROSECONDS_MIN = 1000;
/** On v2 a cgroup with processes cannot hand controllers down, so sandboxes cannot lie under the agent's. */
const V2_PARENT = "berth";

export const placeSchema = z.object({
  version: z.literal([1, 2]),
  /** What the runtime is told. */
  path: z.string(),
  cpu: z.string(),
  memory: z.string(),
  pids: z.string(),
  freezer: z.string().optional(),
  /** With those that the runtime makes in the other hierarchies. */
  all: z.array(z.string()),
});

/** Where a cgroup's directories are. It is recorded, since the next agent may run in another cgroup. */
export type CgroupPlace = z.infer<typeof placeSchema>;

/** Finds where the host's sandboxes go, and gives the place for a name. */
export async function findCgroups(): Promise<(name: string) => CgroupPlace> {
  const mounts = mountTable();
  const unified = mounts.find(({ type, point }) => type === "cgroup2" && point === "/sys/fs/cgroup");
  if (unified) return prepareV2(unified.point);

  const own = new Map<string, string>();
  for (const line of readFileSync("/proc/self/cgroup", "utf8").trim().split("\n")) {
    const [, names = "", path = ""] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
    for (const name of names.split(",")) {
      const mount = mounts.find(({ type, options }) =>
        name ? type === "cgroup" && options.includes(name) : type === "cgroup2",
      );
      if (mount) own.set(name, join(mount.point, relative(mount.root, path)));
    }
  }
  const missing = [...CONTROLLERS, "freezer", "devices"].filter((name) => !own.has(name));
  if (missing.length > 0) throw new Error(`no cgroup hierarchy is mounted for ${missing.join(", ")}`);
  return (name) => {
    const at = (controller: string): string => join(own.get(controller) ?? "", name);
    const all = [...new Set([...own.keys()].map(at))];
    const limits = { cpu: at("cpu"), memory: at("memory"), pids: at("pids") };
    return { version: 1, path: name, ...limits, freezer: at("freezer"), all };
  };
}

async function prepareV2(root: string): Promise<(name: string) => CgroupPlace> {
  const offered = (await readFile(join(root, "cgroup.controllers"), "utf8")).trim().split(" ");
  const missing = CONTROLLERS.filter((name) => !offered.includes(name));
  if (missing.length > 0) throw new Error(`${root} lacks the controllers ${missing.join(", ")}`);
  await mkdir(join(root, V2_PARENT), { recursive: true });
  for (const directory of [root, join(root, V2_PARENT)])
    await set(directory, "cgroup.subtree_control", CONTROLLERS.map((name) => `+${name}`).join(" "));
  return (name) => {
    const path = join("/", V2_PARENT, name);
    const directory = join(root, path);
    return { version: 2, path, cpu: directory, memory: directory, pids: directory, all: [directory] };
  };
}

/** One sandbox's cgroup. The agent makes it and not the runtime, so that it outlasts a kill for memory. */
export class Cgroup {
  readonly #place: CgroupPlace;

  constructor(place: CgroupPlace) {
    this.#place = place;
  }

  async create(): Promise<void> {
    const { version, cpu, memory, pids } = this.#place;
    for (const directory of new Set([cpu, memory, pids])) await mkdir(directory);
    await set(pids, "pids.max", PROCESSES_MAX);
    await set(memory, version === 1 ? "memory.swappiness" : "memory.swap.max", 0).catch(ignoring("ENOENT"));
  }

  /** Sets both limits or neither. The cpu goes first, since only that can always be put back. */
  async limit(resources: Resources | undefined): Promise<void> {
    const { version, cpu } = this.#place;
    const cores = amountOf(resources, "cpu");
    const quota = cores && Math.max(Math.round(cores * CPU_PERIOD_MICROSECONDS), CPU_QUOTA_MICROSECONDS_MIN);
    const [file, value] =
      version === 1
        ? ["cpu.cfs_quota_us", quota ?? -1]
        : ["cpu.max", `${quota ?? "max"} ${CPU_PERIOD_MICROSECONDS}`];
    const before = await readFile(join(cpu, file), "utf8");
    await set(cpu, file, value);
    try {
      await this.#limitMemory(amountOf(resources, "memory"));
    } catch (error) {
      await set(cpu, file, before);
      throw error;
    }
  }

  async killedForMemory(): Promise<boolean> {
    const file = this.#place.version === 1 ? "memory.oom_control" : "memory.events";
    return /^oom_kill [1-9]/m.test(await readIfThere(join(this.#place.memory, file)));
  }

  /** Sends SIGKILL to every process, and says whether there were none. */
  async kill(): Promise<boolean> {
    const { pids, freezer } = this.#place;
    const members = (await readIfThere(join(pids, "cgroup.procs"))).split("\n").map(Number).filter(Boolean);
    for (const pid of members) {
      try {
        process.kill(pid, "SIGKILL");
      } catch (error) {
        ignoring("ESRCH")(error);
      }
    }
    // On v1 a frozen process does not die until it is thawed.
    if (freezer) await set(freezer, "freezer.state", "THAWED").catch(ignoring("ENOENT", "ENODEV"));
    return members.length === 0;
  }

  async remove(): Promise<void> {
    await waitFor("the sandbox's processes to end", async () => {
      if (!(await this.kill())) return false;
      for (const directory of this.#place.all) await rmdir(directory).catch(ignoring("ENOENT", "EBUSY"));
      return !this.#place.all.some((directory) => existsSync(directory));
    });
  }

  async #limitMemory(amount: number | undefined): Promise<void> {
    const { version, memory } = this.#place;
    const bytes = amount && BigInt(Math.ceil(amount));
    const tooLittle = new Error(`the sandbox is using more than ${bytes ?? 0} bytes of memory`);
    if (version === 1) {
      return set(memory, "memory.limit_in_bytes", bytes ?? -1).catch((error: unknown) => {
        throw codeOf(error) === "EBUSY" ? tooLittle : error;
      });
    }
    // v2 would kill the workload to meet a limit that v1 refuses.
    const stat = await readFile(join(memory, "memory.stat"), "utf8");
    const held = [...stat.matchAll(/^(?:anon|shmem|kernel) (\d+)$/gm)].map(([, count]) => Number(count));
    if (bytes && held.reduce((sum, count) => sum + count, 0) > bytes) throw tooLittle;
    await set(memory, "memory.max", bytes ?? "max");
  }
}

function amountOf(resources: Resources | undefined, resource: string): number | undefined {
  const limit = resources?.limits.find(({ name }) => name === resource);
  if (!limit) return undefined;
  const amount = parseQuantity(limit.quantity);
  if (!amount) throw new Error(`${limit.quantity} is not an amount of ${resource}`);
  return toUnits(amount);
}

function set(directory: string, file: string, value: string | number | bigint): Promise<void> {
  return writeFile(join(directory, file), String(value), { flag: "r+" });
}

async function readIfThere(path: string): Promise<string> {
  return (await readFile(path, "utf8").catch(ignoring("ENOENT", "ENODEV"))) ?? "";
}
