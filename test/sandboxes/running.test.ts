import { closeSync, openSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished } from "vitest";
import { hostOf, ref, resources } from "../support/driver.js";
import { CLASSES, ofEveryProcess, test } from "./support.js";

test("in a mixed fleet, each actor runs under the runtime of its class", async ({ berth, host }) => {
  await Promise.all([host.agent("g", "gvisor"), host.agent("r", "runc")]);
  const actors = await Promise.all([host.running("a", "gvisor"), host.running("b", "runc")]);
  expect(actors.map(hostOf)).toEqual(["g", "r"]);
  const hostKernel = readFileSync("/proc/version", "utf8").trim();
  expect(await host.inside("a", "dmesg")).toContain("Starting gVisor");
  expect(await host.inside("a", "cat /proc/version")).not.toBe(hostKernel);
  expect(await host.inside("b", "cat /proc/version")).toBe(hostKernel);

  // gVisor's kernel keeps the workload's pids itself, so its pid namespace does not matter.
  const kinds = { g: ["net", "mnt", "ipc", "uts"], r: ["net", "mnt", "ipc", "uts", "pid"] };
  const namespacesOf = (pid: string) => kinds.r.map((kind) => readlinkSync(`/proc/${pid}/ns/${kind}`));
  const theirs: string[] = [];
  for (const worker of ["g", "r"] as const) {
    const pid = readFileSync(join((await host.sandboxOn(worker)).directory, "pid"), "utf8");
    for (const kind of kinds[worker]) {
      // Held open, or the kernel would give its number to a namespace of another test.
      const fd = openSync(`/proc/${pid}/ns/${kind}`, "r");
      onTestFinished(() => closeSync(fd));
      theirs.push(readlinkSync(`/proc/self/fd/${fd}`));
    }
  }
  expect(new Set([...theirs, ...namespacesOf("self")]).size).toBe(theirs.length + kinds.r.length);
  expect(await host.leftovers()).not.toEqual([]);

  await Promise.all(["a", "b"].map((name) => berth.deleteActor(name, { anyState: true })));
  await host.expectNothingLeft();
  const inUse = () => ofEveryProcess((pid) => namespacesOf(pid).join()).join();
  await expect.poll(() => theirs.filter((namespace) => inUse().includes(namespace))).toEqual([]);
});

describe.each(CLASSES)("under %s", (driver) => {
  test("the image and the template say how the workload runs, and it is shut in", async ({ host }) => {
    await host.agent("w", driver);
    await host.running("a", driver, { args: ["--mine"], env: [{ name: "MINE", value: "-$(x) y" }] });
    expect(await host.inside("a", 'echo "$(id -u) $FROM $MINE"')).toBe("1000 image -$(x) y");
    expect(await host.inside("a", "touch /tmp/x /var/data/x /dev/shm/x && echo written")).toBe("written");
    expect(await host.inside("a", "grep -o '^ *[a-z0-9]*:' /proc/net/dev")).toBe("lo:");
    expect(await host.inside("a", "wget -qO- http://localhost:8080/ready")).toBe("1");
    const port = (await host.address("a")).split(":")[1];
    expect(await host.inside("a", `nc 127.0.0.1 ${port} </dev/null`)).toContain("refused");
    const logs = host.cli(["logs", "actor", "a"]);
    await logs.exited;
    expect(logs.output()).toContain("started with --mine in /www\n");

    host.buildImage("counter", { tag: "root", user: "root" });
    const capabilities = { drop: ["ALL"], add: ["chown", "CAP_KILL"] };
    await host.running("b", driver, { image: "oci:counter:root", securityContext: { capabilities } });
    expect(await host.inside("b", "grep CapEff /proc/1/status")).toMatch(/\t0+21$/);
    expect(await host.inside("b", "touch /www/x")).toContain("Read-only");
    expect(await host.inside("b", "touch /.berth/bin/x")).toContain("Read-only");
    if (driver === "runc") expect(await host.inside("b", "grep NoNewPrivs /proc/1/status")).toMatch(/1$/);
    expect(host.list("w", "oci-images", host.digest.slice(7), "bundle/rootfs")).toEqual([
      "bin",
      "etc",
      "www",
    ]);
  });

  test("a resize changes the kernel's limits under the same process", async ({ berth, host }) => {
    await host.agent("w", driver);
    await host.running("a", driver, {}, { resources: resources({ cpu: "1", memory: "256Mi" }) });
    const { cgroup, directory } = await host.sandboxOn("w");
    const files =
      cgroup.version === 1 ? ["cpu.cfs_quota_us", "memory.limit_in_bytes"] : ["cpu.max", "memory.max"];
    const read = (at: string, file: string) => readFileSync(join(at, file), "utf8");
    const limits = () =>
      [read(cgroup.cpu, files[0]!), read(cgroup.memory, files[1]!)].map((text) => parseInt(text));
    const resize = (size: object) =>
      berth.client.capacity.resizeActor({ actor: ref("a"), resources: resources(size) });
    for (const at of [cgroup.cpu, cgroup.memory, cgroup.pids])
      expect(read(at, "cgroup.procs").split("\n")).toContain(read(directory, "pid"));
    expect([await host.count("a"), limits()]).toEqual([1, [100_000, 256 * 2 ** 20]]);
    expect(read(cgroup.pids, "pids.max")).toBe("2048\n");

    await resize({ cpu: "1500m", memory: "512Mi" });
    expect([await host.count("a"), limits()]).toEqual([2, [150_000, 512 * 2 ** 20]]);

    await host.inside("a", "dd if=/dev/zero of=/tmp/ballast bs=1M count=32");
    await expect(resize({ cpu: "500m", memory: "16Mi" })).rejects.toThrow("is using more than");
    expect([await host.count("a"), limits()]).toEqual([3, [150_000, 512 * 2 ** 20]]);
  });

  test("a kill for memory is named, and the last snapshot is kept", async ({ berth, host }) => {
    await host.agent("w", driver);
    const script =
      "httpd -p 8080 -h /www; until [ -e /tmp/go ]; do sleep 0.1; done; x=x; while :; do x=$x$x; done";
    await host.running(
      "a",
      driver,
      { command: ["sh", "-c", script] },
      { resources: resources({ memory: "128Mi" }) },
    );
    await host.inside("a", "echo kept >/var/data/note");
    await berth.suspend("a");
    await berth.resume("a");
    await host.inside("a", "touch /tmp/go").catch(() => undefined);
    expect(await host.crashOf("a")).toMatch(/^OutOfMemory: .*lack of memory/);
    await host.expectNothingLeft();
    await berth.revert("a");
    await berth.resume("a");
    expect(await host.inside("a", "cat /var/data/note")).toBe("kept");
  });

  test("a workload that ends, is missing or never answers crashes with that cause", async ({ host }) => {
    await host.agent("w", driver);
    const causes = await Promise.all([
      host.failedStart("a", driver, { command: ["sh", "-c", "echo last words; exit 3"] }),
      host.failedStart("b", driver, { command: ["--help"] }),
      host.failedStart("c", driver, { wakeupProbe: { httpGet: { port: 81 }, timeoutSeconds: 1 } }),
    ]);
    expect(causes[0]).toMatch(/^Exited: .*status 3; its output ends: last words/);
    expect(causes[1]).toMatch(/^Exited: .*--help/s);
    expect(causes[2]).toMatch(/^ProbeFailed: .*started with the-default/);
    await host.expectNothingLeft();
  });

  test("the next agent adopts what runs, and removes what no longer belongs", async ({ berth, host }) => {
    host.buildImage("counter", { user: "root" });
    let agent = await host.agent("w", driver);
    await host.running("a", driver);
    const address = await host.address("a");
    expect(await host.count("a")).toBe(1);
    expect(await agent.kill("SIGTERM")).toBe(0);
    const other = host.spawnAgent("w", "process");
    expect([await other.exited, other.output()]).toEqual([
      1,
      expect.stringContaining(`of the ${driver} driver`),
    ]);

    agent = await host.agent("w", driver);
    expect([await host.address("a"), await host.count("a")]).toEqual([address, 2]);
    await Promise.all([host.running("doomed", driver), host.running("ends", driver)]);
    await agent.kill("SIGKILL");
    await berth.control.deleteActor({ actor: ref("doomed"), anyState: true, noWait: true });

    await host.agent("w", driver);
    await expect.poll(() => host.list("w", "sandboxes")).toHaveLength(2);
    await host.inside("ends", "echo quit >/tmp/ask").catch(() => undefined);
    expect(await host.crashOf("ends")).toMatch(/^Exited: .*started with the-default/);
    expect(await host.count("a")).toBe(3);
    await host.inside("a", "touch /var/data/x");
    await berth.suspend("a");
    await host.expectNothingLeft();
    await berth.resume("a");
    expect([await host.inside("a", "ls /var/data"), await host.count("a")]).toEqual([
      "x",
      driver === "gvisor" ? 4 : 1,
    ]);
  });
});

test("a flood of output takes little disk, and its end is kept", async ({ host }) => {
  await host.agent("w", "runc");
  await host.running("a", "runc", { command: ["sh", "-c", "seq 500000; exec counter"] });
  const { directory } = await host.sandboxOn("w");
  const logs = host.cli(["logs", "actor", "a"]);
  await logs.exited;
  expect(logs.output()).toContain("499999\n500000\nstarted with");
  for (const file of ["output", "output.old"])
    expect(statSync(join(directory, file), { throwIfNoEntry: file !== "output" })?.size ?? 0).toBeLessThan(
      512 * 1024,
    );
});
