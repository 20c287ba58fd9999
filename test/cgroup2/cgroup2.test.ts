import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, vi } from "vitest";
import { IMAGE_PROBE } from "../sandboxes/image.js";
import { CLASSES, test } from "../sandboxes/support.js";
import { ref, resources } from "../support/driver.js";

const CGROUPS = "/sys/fs/cgroup";
const MIB = 2 ** 20;
const PATIENT = { wakeupProbe: { ...IMAGE_PROBE, timeoutSeconds: 120 } };
/** Under runc only `dd` is killed, so the workload is then told to end. */
const EAT_MEMORY = "dd if=/dev/zero of=/dev/null bs=400M count=1; echo quit >/tmp/ask";

const read = (...parts: string[]) => readFileSync(join(...parts), "utf8").trim();
const cgroupOf = (pid: number | string) => join(CGROUPS, read(`/proc/${pid}/cgroup`).replace("0::", ""));

// An agent takes longer to start here than the server would usually wait for it.
test.override({ config: { workerGraceMs: 300_000 } });
// The guest's files are gone by the time that anyone reads of a failure.
test.afterEach(({ berth, task }) => {
  if (task.result?.state === "fail") console.log(berth.logs);
});

// One test goes through many steps, since starting an agent takes most of the time.
describe.each(CLASSES)("under %s", (driver) => {
  test("on a systemd host, a sandbox is limited, measured, resized, killed for memory and removed", async ({
    berth,
    host,
  }) => {
    await host.agent("w", driver);
    const command = ["sh", "-c", "counter; exit 1"];
    await host.running(
      "a",
      driver,
      { ...PATIENT, command },
      { resources: resources({ cpu: "900m", memory: "256Mi" }) },
    );
    const { cgroup, directory } = await host.sandboxOn("w");
    const limits = () =>
      ["cpu.max", "memory.max", "memory.swap.max", "pids.max"].map((file) => read(cgroup.memory, file));
    const expectLimits = (quota: number, mebibytes: number) =>
      expect(limits()).toEqual([`${quota} 100000`, String(mebibytes * MIB), "0", "2048"]);
    const resize = (size: object) =>
      berth.client.capacity.resizeActor({ actor: ref("a"), resources: resources(size) });
    expect(cgroupOf(read(directory, "pid"))).toBe(cgroup.memory);
    expect(cgroupOf("self")).toBe(join(CGROUPS, "system.slice/command.service"));
    // systemd then sets the root's controllers to those that its own units need.
    execFileSync("systemctl", ["daemon-reload"]);
    expectLimits(90_000, 256);
    expect(await host.count("a")).toBe(1);

    await resize({ cpu: "1", memory: "512Mi" });
    expectLimits(100_000, 512);
    await host.inside("a", "dd if=/dev/zero of=/tmp/ballast bs=1M count=32");
    await expect(resize({ cpu: "500m", memory: "16Mi" })).rejects.toThrow("is using more than");
    expectLimits(100_000, 512);

    // The cache of a file is no reason to refuse.
    await host.inside("a", "dd if=/dev/zero of=/var/data/cached bs=1M count=192");
    expect(Number(read(cgroup.memory, "memory.current"))).toBeGreaterThan(192 * MIB);
    const usage = async () =>
      (await berth.client.usage.measureActors({ atespace: "default", names: ["a"] })).actors[0]!.use;
    await host.inside("a", "timeout 60 yes >/dev/null 2>&1 &");
    await expect
      .poll(usage)
      .toSatisfy((use) => use?.cpuCores > 0.05 && use.memoryBytes > 32 * MIB && use.diskBytes >= 192 * MIB);
    await host.inside("a", "killall yes");
    await resize({ cpu: "1", memory: "192Mi" });
    expectLimits(100_000, 192);
    await host.inside("a", "rm /var/data/cached");
    expect(await host.count("a")).toBe(2);

    // The guest's swap has room for all of this.
    await host.inside("a", EAT_MEMORY).catch(() => undefined);
    expect(await host.crashOf("a")).toMatch(/^OutOfMemory: /);
    await host.expectNothingLeft();
  });

  test("in a container, an agent starts, and the next one adopts its sandbox", async ({ berth, host }) => {
    const container = await startContainer(driver);
    const spawnOnHost = host.spawn.bind(host);
    vi.spyOn(host, "spawn").mockImplementation((program, args, env) =>
      spawnOnHost("sh", container.entering(program, ...args), env),
    );
    const sandboxes = () =>
      readdirSync(join(container.cgroup, "berth")).filter((name) => name.startsWith("berth-"));

    const agent = await host.agent("w", driver);
    await host.running("a", driver, PATIENT, { resources: resources({ memory: "256Mi" }) });
    const cgroup = cgroupOf(read((await host.sandboxOn("w")).directory, "pid"));
    expect(cgroup).toBe(join(container.cgroup, "berth", sandboxes()[0]!));
    expect(read(cgroup, "memory.max")).toBe(String(256 * MIB));
    expect(await host.count("a")).toBe(1);

    await agent.kill("SIGKILL");
    await host.agent("w", driver);
    expect(await host.count("a")).toBe(2);

    // A save freezes the cgroup, and a restore joins a new one.
    await berth.suspend("a");
    await berth.resume("a");
    expect(await host.count("a")).toBe(driver === "gvisor" ? 3 : 1);
    await berth.deleteActor("a", { anyState: true });
    await expect.poll(sandboxes).toEqual([]);
    await host.expectNothingLeft();
  });
});

test("an agent moves no process out of a cgroup that its container shares with others", async ({ host }) => {
  const container = await startContainer("shared");
  const stranger = await sleepIn(container.cgroup);
  const prepare = 'import("./dist/src/agent/drivers/oci/cgroup.js").then(({ findCgroups }) => findCgroups())';
  const attempt = host.spawn("sh", container.entering(process.execPath, "-e", prepare));
  expect([await attempt.exited, attempt.output()]).toEqual([
    1,
    expect.stringContaining("from outside the agent's container"),
  ]);
  expect([cgroupOf(stranger), cgroupOf(container.pid)]).toEqual([container.cgroup, container.cgroup]);
});

/** Arguments for `sh` that run a command in a cgroup. */
function inCgroup(cgroup: string, ...command: string[]) {
  return ["-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup, ...command];
}

/** Starts a process that lasts as long as the test, by way of `wrapper`, and gives its pid. */
async function sleepIn(cgroup: string, ...wrapper: string[]) {
  const child = spawn("sh", inCgroup(cgroup, ...wrapper, "sh", "-c", "echo && exec sleep infinity"));
  onTestFinished(() => void child.kill());
  await once(child.stdout, "data");
  return child.pid!;
}

/** As Docker makes one: a private cgroup namespace, whose root is at /sys/fs/cgroup and holds the first process. */
async function startContainer(name: string) {
  const cgroup = join(CGROUPS, `container-${name}`);
  mkdirSync(cgroup);
  const remount = `umount ${CGROUPS} && mount -t cgroup2 cgroup ${CGROUPS} && exec "$@"`;
  const pid = await sleepIn(cgroup, "unshare", "--cgroup", "--mount", "sh", "-c", remount, "sh");
  /** Arguments for `sh` that run a command beside the first process, as `docker exec` does. */
  const entering = (...command: string[]) =>
    inCgroup(cgroupOf(pid), "nsenter", `--target=${pid}`, "--cgroup", "--mount", "--wd", ...command);
  return { cgroup, pid, entering };
}
