import { existsSync, readFileSync } from "node:fs";
import { mkdir, readFile, readlink, rmdir, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { z } from "zod";
import type { Resources } from "../../../../gen/ateapi/common_pb.js";
import { parseQuantity, toUnits } from "../../../model/quantity.js";
import { codeOf, ignoring } from "../../host/files.js";
import { waitFor } from "../../host/run-tool.js";
import { type Mount, mountTable } from "./mounts.js";

const CONTROLLERS = ["cpu", "memory", "pids"] as const;
/** Threads count too, and under gVisor its own. Far more than a service needs, far less than a host has. */
const PROCESSES_MAX = 2048;
const CPU_PERIOD_MICROSECONDS = 100_000;
/** The least that the kernel takes. */
const CPU_QUOTA_MICROSECONDS_MIN = 1000;
/** On v2 a cgroup with processes cannot hand controllers down, so sandboxes cannot lie under the agent's. */
const V2_PARENT = "berth";
/** For the same reason, a container's own processes move here from the root of its cgroups. */
const V2_CONTAINER_PROCESSES = "init";

export const placeSchema = z.object({
  version: z.literal([1, 2]),
  /** What the runtime is told. */
  path: z.string(),
  cpu: z.string(),
  memory: z.string(),
  pids: z.string(),
  freezer: z.string().optional(),
  /** Every directory of the cgroup, including those that the runtime makes in the other hierarchies. */
  all: z.array(z.string()),
});

/** Where a cgroup's directories are. It is recorded, since the next agent may run in another cgroup. */
export type CgroupPlace = z.infer<typeof placeSchema>;

/** Finds where the host's sandboxes go, and gives the place for a name. */
export async function findCgroups(): Promise<(name: string) => CgroupPlace> {
  const mounts = mountTable();
  const unified = mounts.findLast(({ type, point }) => type === "cgroup2" && point === "/sys/fs/cgroup");
  if (unified) return prepareV2(unified);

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

async function prepareV2(mount: Mount): Promise<(name: string) => CgroupPlace> {
  const root = mount.point;
  const offered = (await readFile(join(root, "cgroup.controllers"), "utf8")).trim().split(" ");
  const missing = CONTROLLERS.filter((name) => !offered.includes(name));
  if (missing.length > 0) throw new Error(`${root} lacks the controllers ${missing.join(", ")}`);
  // A host's root may hold processes, so only a container's is ever busy. They may fork while they are moved.
  await waitFor(`the processes in ${root} to leave it`, async () => {
    if (await enableControllers(root).then(() => true, ignoring("EBUSY"))) return true;
    await moveContainerProcesses(mount);
    return false;
  });
  await mkdir(join(root, V2_PARENT), { recursive: true });
  await enableControllers(join(root, V2_PARENT));
  return (name) => {
    const path = join("/", V2_PARENT, name);
    const directory = join(root, path);
    return { version: 2, path, cpu: directory, memory: directory, pids: directory, all: [directory] };
  };
}

function enableControllers(directory: string): Promise<void> {
  return set(directory, "cgroup.subtree_control", CONTROLLERS.map((name) => `+${name}`).join(" "));
}

/** Empties the root of the agent's cgroup namespace. Moves nothing if a process there is of another namespace. */
async function moveContainerProcesses({ point, root }: Mount): Promise<void> {
  const namespaceOf = (pid: number | "self"): Promise<string | undefined> =>
    readlink(`/proc/${pid}/ns/cgroup`).catch(ignoring("ENOENT", "ESRCH"));
  const pids = await processesIn(point);
  const own = await namespaceOf("self");
  const namespaces = await Promise.all(pids.map(namespaceOf));
  if (root !== "/" || pids.includes(0) || namespaces.some((namespace) => namespace && namespace !== own)) {
    throw new Error(
      `${point} holds processes from outside the agent's container: give the container a cgroup of its own`,
    );
  }
  const target = join(point, V2_CONTAINER_PROCESSES);
  await mkdir(target, { recursive: true });
  for (const pid of pids) await set(target, "cgroup.procs", pid).catch(ignoring("ESRCH"));
}

/** A process that the agent's pid namespace cannot see is listed as 0. */
export async function processesIn(directory: string): Promise<number[]> {
  return (await readIfThere(join(directory, "cgroup.procs"))).split("\n").filter(Boolean).map(Number);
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
    const members = (await processesIn(pids)).filter((pid) => pid !== 0);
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
    if (bytes && (await unreclaimableBytes(memory)) > bytes) throw tooLittle;
    await set(memory, "memory.max", bytes ?? "max");
  }
}

/** What a v2 cgroup uses, less the caches of files and of their names, which the kernel can drop. */
async function unreclaimableBytes(directory: string): Promise<number> {
  const stat = await readFile(join(directory, "memory.stat"), "utf8");
  const used = Number(await readFile(join(directory, "memory.current"), "utf8"));
  const caches = [...stat.matchAll(/^(?:active_file|inactive_file|slab_reclaimable) (\d+)$/gm)];
  return caches.reduce((rest, [, bytes]) => rest - Number(bytes), used);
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
