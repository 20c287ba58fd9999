import { appendFileSync, copyFileSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { SnapshotFidelity } from "../../src/index.js";
import { gatewayOf } from "../gateway/support.js";
import { conditionsOf, hostOf, ref, resources, stateOf } from "../support/driver.js";
import { addLayer } from "./image.js";
import { addRealImage } from "./real-images.js";
import { CLASSES, test } from "./support.js";

const INTERACTIVE = { interactive: true };
const NO_PROBE = { wakeupProbe: undefined };

test("a dev server that has gone idle answers from another worker, with its memory", async ({
  berth,
  host,
}) => {
  addRealImage(host.images, "python");
  await host.agent("w1", "gvisor");
  expect(
    await host.run("create template py --sandbox-class gvisor --image oci:python --interactive"),
  ).toMatch(/^0/);
  await host.run("create actor a --template py");
  mkdirSync(host.path("app"));
  // The temporary file is deleted and held open, which a checkpoint can save only in /tmp.
  const hold = "import tempfile, runpy\nheld = tempfile.TemporaryFile()\nrunpy.run_path('/srv/server.py')\n";
  writeFileSync(host.path("app/serve.py"), hold);
  writeFileSync(host.path("app/sum.py"), "open('/tmp/app/sum', 'w').write(str(sum(range(10))))");
  expect(await host.cli(["cp", host.path("app"), "a:/tmp"]).exited).toBe(0);
  expect(await host.run("exec a -- python3 /tmp/app/sum.py")).toBe("0 ");
  expect(await host.run("exec a --detach -- python3 /tmp/app/serve.py")).toMatch(/^0 \d+/);
  const { call } = await gatewayOf(berth.client);
  await expect.poll(async () => (await call("/cgi-bin/count")).body).toBe("1");

  // This agent's guest is another build, as after an upgrade, so it needs the first one's from the store.
  mkdirSync(host.path("bin"));
  copyFileSync("/bin/busybox", host.path("bin/busybox"));
  appendFileSync(host.path("bin/busybox"), "newer");
  await host.agent("w2", "gvisor", { PATH: `${host.path("bin")}:${process.env.PATH}` });
  await host.run("set actor a --idle-suspend 1s");
  expect((await berth.actorIn("a", "SUSPENDED")).status!.snapshots).toMatchObject([
    { fidelity: SnapshotFidelity.MEMORY },
  ]);
  await host.run("set actor a --idle-suspend 1h");
  await berth.control.drainWorker({ worker: { name: "w1" } });

  const answers = await Promise.all(Array.from({ length: 200 }, () => call("/cgi-bin/count")));
  const counts = answers.map(({ body }) => Number(body)).sort((a, b) => a - b);
  expect(counts).toEqual(answers.map((_, index) => index + 2));
  expect([hostOf(await berth.getActor("a")), host.sandboxCount]).toEqual(["w2", 2]);
  expect(host.list("w2", "oci-guests")).toHaveLength(2);
  expect(await host.cli(["cp", "a:/tmp/app", host.path("back")]).exited).toBe(0);
  expect(readFileSync(host.path("back/sum"), "utf8")).toBe("45");
});

test("a terminal outlasts a new agent, a suspend and a save that fails", async ({ berth, host }) => {
  const agent = await host.agent("w", "gvisor");
  await host.actor("a", "gvisor", NO_PROBE, INTERACTIVE);
  const first = host.onTerminal("exec a -it -- sh");
  await expect.poll(first.output).toContain("$ ");
  first.type("word=remembered; echo size $(stty size)\r");
  await expect.poll(first.output).toContain("size 30 100");
  first.type("\x1d\x1d");
  expect(await first.exited).toBe(0);

  await agent.kill("SIGKILL");
  await host.agent("w", "gvisor");
  await berth.suspend("a");
  await berth.resume("a");
  renameSync(host.path("snapshots"), host.path("away"));
  await expect(berth.suspend("a")).rejects.toThrow("is it mounted?");
  renameSync(host.path("away"), host.path("snapshots"));
  await berth.pause("a");
  const second = host.onTerminal(/'berth (exec .*)'/.exec(first.output())![1]);
  await expect.poll(second.output).toContain("size 30 100");
  second.type("\x15echo it was $word; exit 7\r");
  expect(await second.exited).toBe(7);
  expect(second.output()).toContain("it was remembered");
});

test.for(CLASSES)(
  "under %s, the root outlasts a move of the tag, a crash and a new template",
  async (driver, { berth, host }) => {
    const image = (edition: string, tag = "latest") =>
      host.buildImage("counter", { user: "root", edition, tag });
    const read = () => host.exec("a", "echo $(cat /note /tmp/note /www/ready; ls /www/cgi-bin /etc/g*)");
    const snapshotConfig = { preferredFidelity: SnapshotFidelity.ROOTFS };
    image("first");
    await host.agent("w", driver);
    await host.running("a", driver, NO_PROBE, { ...INTERACTIVE, snapshotConfig });
    const change = "rm -r /etc/group /www/cgi-bin; mkdir /www/cgi-bin; touch /www/cgi-bin/new /etc/gone";
    await host.exec("a", `${change}; echo root >/note; echo tmp >/tmp/note`);
    expect(conditionsOf(await berth.suspend("a"))).not.toHaveProperty("StateLost");
    image("moved");
    expect(await read()).toBe("0 root tmp first/etc/gone /www/cgi-bin: new");

    await host.exec("a", "echo salvaged >/note; rm /www/cgi-bin/new");
    process.kill(Number(readFileSync(join((await host.sandboxOn("w")).directory, "pid"), "utf8")), "SIGKILL");
    await berth.actorIn("a", "CRASHED");
    expect(await host.run("recover actor a")).toContain("as the crash left them");
    expect(await read()).toBe("0 salvaged tmp first/etc/gone /www/cgi-bin:");

    const { metadata } = await berth.suspend("a");
    image("other", "v2");
    await host.actor(
      "b",
      driver,
      { ...NO_PROBE, image: "oci:counter:v2" },
      { ...INTERACTIVE, snapshotConfig },
    );
    await berth.control.updateActor({ actor: { metadata, actorTemplate: ref("b") } });
    expect(await read()).toBe("0 salvaged tmp other/etc/gone /www/cgi-bin:");
    await berth.suspend("a");
    await host.expectNothingLeft();
  },
);

test("a deleted file of the root that is held open costs the memory, and no file", async ({
  berth,
  host,
}) => {
  host.buildImage("counter", { user: "root" });
  await host.agent("w", "gvisor");
  await host.running("a", "gvisor", NO_PROBE, INTERACTIVE);
  await host.exec("a", "echo kept >/note; exec 5</www/ready; rm /www/ready; sleep 1000 >/dev/null 2>&1 &");
  expect(conditionsOf(await berth.suspend("a"))).toMatchObject({ StateLost: "TRUE CheckpointFailed" });
  expect(await host.exec("a", "cat /note; ls /www")).toBe("0 kept\ncgi-bin");
});

test.for(CLASSES)(
  "under %s, the guest runs in a musl image, whatever its variables",
  async (driver, { host }) => {
    addLayer(join(host.images, "counter"), "mkdir lib; cp -L /lib/ld-musl-*.so.1 lib/");
    await host.agent("w", driver);
    const env = [{ name: "NODE_OPTIONS", value: "--require=/missing" }];
    await host.running("a", driver, { args: ["given"], env }, INTERACTIVE);
    expect(await host.count("a")).toBe(1);
    const script = "/lib/ld-musl-* 2>&1 | head -c 10; echo $NODE_OPTIONS $BERTH_ACTOR $(cat /.berth/a[ct]*)";
    expect(await host.exec("a", script)).toBe("0 musl libc --require=/missing a a default");
  },
);

test("under runc, commands that run out of memory do not cost the sandbox", async ({ berth, host }) => {
  await host.agent("w", "runc");
  await host.running("a", "runc", NO_PROBE, { ...INTERACTIVE, resources: resources({ memory: "96Mi" }) });
  // Each is smaller than the guest, which the kernel would otherwise choose.
  const hogs = "for n in $(seq 20); do dd if=/dev/zero bs=8M | sleep 2 & done; wait";
  await host.exec("a", hogs);
  const { cgroup } = await host.sandboxOn("w");
  const events = join(cgroup.memory, cgroup.version === 1 ? "memory.oom_control" : "memory.events");
  expect(readFileSync(events, "utf8")).toMatch(/^oom_kill [1-9]/m);
  expect(await host.exec("a", "dd if=/dev/zero of=/tmp/large bs=1M count=300 2>/dev/null")).toBe("0");
  expect([stateOf(await berth.getActor("a")), host.sandboxCount]).toEqual(["RUNNING", 1]);
});
