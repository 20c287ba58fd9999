import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect } from "vitest";
import { GoldenSnapshotMode, SnapshotFidelity } from "../../src/index.js";
import { conditionsOf, hostOf, ref, resources } from "../support/driver.js";
import { type Minio, startMinio } from "../support/minio.js";
import { addRealImage, PYTHON_ASYNCIO } from "./real-images.js";
import { CLASSES, pathWithRunsc, test } from "./support.js";

const { MEMORY, ROOTFS, VOLUMES } = SnapshotFidelity;
const INTERACTIVE = { interactive: true };
const LONG = { timeout: 240_000 };

/** Counts in its memory, and adds each number to a file of a volume and then to one of the root. Its memory and a copy of that do not both fit its limit. */
const WRITER = `
import itertools
ballast = b"x" * 120 * 2 ** 20
for number in itertools.count(1):
    for path in "/var/data/log", "/log":
        with open(path, "a") as log: print(number, file=log)`;

let minio: Minio;
beforeAll(async () => void (minio = await startMinio()));
afterAll(() => minio.stop());

async function newStore() {
  const bucket = await minio.newBucket();
  return { bucket, env: { ...minio.environment(), BERTH_SNAPSHOT_STORE: `s3://${bucket}` } };
}

test(
  "agents that share no directory move an actor, fork it ten ways, and leave the bucket empty",
  LONG,
  async ({ berth, host }) => {
    const { bucket, env } = await newStore();
    await Promise.all([host.agent("w1", "gvisor", env), host.agent("w2", "gvisor", env)]);
    await host.actor("shell", "gvisor", { args: ["given"] }, INTERACTIVE);
    await host.run("create actor a --template shell --env SECRET=1");
    const first = { name: hostOf(await berth.resume("a")) };
    expect(await host.count("a")).toBe(1);
    await host.inside("a", "echo a >/var/data/note; cat /.berth/actor");
    await berth.suspend("a");
    await berth.client.capacity.cordonWorker({ worker: first });
    expect(hostOf(await berth.resume("a"))).not.toBe(first.name);
    expect(await host.count("a")).toBe(2);
    await berth.client.capacity.uncordonWorker({ worker: first });

    const names = Array.from({ length: 10 }, (_, index) => `fork-${index}`);
    const { actors } = await berth.client.snapshots.forkActor(
      { actor: ref("a"), names },
      { timeoutMs: LONG.timeout },
    );
    expect(new Set(actors.map(hostOf)).size).toBe(2);
    for (const [index, name] of names.entries()) {
      for (let extra = 0; extra < index; extra++) await host.count(name);
      await host.inside(name, "cat /.berth/actor >>/var/data/note");
    }
    for (const [index, name] of names.entries())
      expect([await host.count(name), await host.inside(name, "cat /var/data/note")]).toEqual([
        3 + index,
        `a\n${name}`,
      ]);
    expect([await host.count("a"), await host.inside("a", "cat /var/data/note")]).toEqual([3, "a"]);
    expect(await host.run("exec fork-1 -- sh -c echo${IFS}$BERTH_ACTOR/$SECRET")).toBe("0 fork-1/1\n");

    await berth.tag("base", "a");
    await Promise.all(["a", ...names].map((name) => berth.deleteActor(name, { anyState: true })));
    await host.run("create actor b --from-tag base");
    expect(await host.run("exec b -- sh -c echo${IFS}$BERTH_ACTOR/$SECRET")).toBe("0 b/\n");
    expect([await host.count("b"), await host.run("check --snapshots")]).toEqual([
      4,
      expect.stringMatching(/^0 /),
    ]);
    await berth.control.deleteTag({ tag: ref("base") });
    await berth.deleteActor("b", { anyState: true });
    await expect.poll(() => minio.keys(bucket)).toEqual([]);
    await host.expectNothingLeft();
  },
);

test.for(CLASSES)(
  "under %s, a checkpoint of a workload that never stops writing is of one instant",
  LONG,
  async (driver, { berth, host }) => {
    addRealImage(host.images, "python");
    execFileSync("umoci", ["config", "--image", "python:latest", "--config.user", "0:0"], {
      cwd: host.images,
    });
    await host.agent("w", driver, (await newStore()).env);
    await host.running(
      "a",
      driver,
      { image: "oci:python", wakeupProbe: undefined },
      { ...INTERACTIVE, resources: resources({ memory: "300Mi" }) },
    );
    const exec = (actor: string, ...command: string[]) => host.cli(["exec", actor, "-i", "--", ...command]);
    const writer = exec(
      "a",
      "sh",
      "-c",
      'python3 -c "$0" & until [ -s /log ]; do sleep .1; done; echo writing; read word; echo $word',
      WRITER,
    );
    await expect.poll(writer.output).toBe("writing\n");

    const { actors } = await berth.client.snapshots.forkActor(
      { actor: ref("a"), names: ["b"] },
      { timeoutMs: LONG.timeout },
    );
    expect(actors[0].status!.snapshots).toMatchObject([{ fidelity: driver === "gvisor" ? MEMORY : ROOTFS }]);
    expect(conditionsOf(actors[0]).StateLost).toBe(driver === "gvisor" ? undefined : "TRUE Unsupported");
    writer.stdin.end("attached\n");
    expect([await writer.exited, writer.output()]).toEqual([0, "writing\nattached\n"]);

    // Files that were later than the memory would repeat a number once the writer has gone on, and earlier ones would skip one.
    const judge = `
    if pidof python3 >/dev/null; then
      size=$(wc -c </log); while [ $(wc -c </log) = $size ]; do sleep .1; done; kill -STOP $(pidof python3); sleep .2; echo writing
    fi
    awk 'FNR != $1 { print "out of step at", FNR; exit } END { ahead = NR - 2 * FNR; print (ahead == 0 || ahead == 1 ? "even" : "uneven") }' /var/data/log /log`;
    for (const actor of ["b", "a"]) {
      const verdict = exec(actor, "sh", "-c", judge);
      verdict.stdin.end();
      await verdict.exited;
      expect(verdict.output()).toBe(driver === "runc" && actor === "b" ? "even\n" : "writing\neven\n");
    }
  },
);

test("gVisor keeps a connection through a checkpoint of the files, and runs on when it cannot save the memory", async ({
  berth,
  host,
}) => {
  const checkpoint = async (name: string) =>
    (await berth.client.snapshots.checkpointActor({ actor: ref(name) })).actor!;
  await host.agent("w", "gvisor");
  await host.running("files", "gvisor", {}, { snapshotConfig: { preferredFidelity: VOLUMES } });
  const { hostname, port } = new URL(`http://${await host.address("files")}`);
  const socket = connect(Number(port), hostname);
  await once(socket, "connect");
  expect(await host.count("files")).toBe(1);
  await checkpoint("files");
  socket.write("GET /cgi-bin/count HTTP/1.0\r\n\r\n");
  expect(await text(socket)).toMatch(/\n2\s*$/);

  await host.running("a", "gvisor");
  await host.inside(
    "a",
    "(exec 5>/var/data/t; rm /var/data/t; exec sleep 1000) >/dev/null 2>&1 </dev/null &",
  );
  await expect.poll(() => host.inside("a", "ps")).toMatch(/\w +sleep 1000/);
  expect(await host.count("a")).toBe(1);
  const actor = await checkpoint("a");
  expect([actor.status!.snapshots[0].fidelity, conditionsOf(actor).StateLost]).toEqual([
    VOLUMES,
    "TRUE CheckpointFailed",
  ]);
  expect(await host.count("a")).toBe(2);
});

test.for([
  ["as runsc begins to save the memory", '*" checkpoint "*) kill -KILL $PPID'],
  ["before it has thawed the sandbox", '*" resume "*) kill -KILL $PPID; exit'],
])(
  "after an agent is killed %s, the next finishes the checkpoint",
  LONG,
  async ([, clause], { berth, host }) => {
    const killed = await host.agent("w", "gvisor", pathWithRunsc(host.path("bin"), clause));
    await host.running("a", "gvisor", { args: ["given"] }, INTERACTIVE);
    expect(await host.count("a")).toBe(1);
    const [{ actor }] = await Promise.all([
      berth.client.snapshots.checkpointActor({ actor: ref("a") }),
      killed.exited.then(() => host.spawnAgent("w", "gvisor")),
    ]);
    expect(actor!.status!.snapshots).toMatchObject([{ fidelity: MEMORY }]);
    expect([await host.count("a"), await host.exec("a", "echo awake")]).toEqual([2, "0 awake"]);
    await berth.revert("a");
    await berth.resume("a");
    expect(await host.count("a")).toBe(2);
  },
);

test(
  "a fork is recovered on the files of the snapshot that it shares, if only the memory is damaged",
  LONG,
  async ({ berth, host }) => {
    await host.agent("w", "gvisor");
    await host.running("a", "gvisor");
    await host.inside("a", "echo kept >/var/data/note");
    const { durableSnapshot } = (await berth.suspend("a")).status!.snapshots[0]!;
    const spoil = (file: string) =>
      appendFileSync(new URL(`${durableSnapshot!.object!.snapshotUri}/${file}`), "x");
    spoil("memory.tar.br");
    expect(await host.run("fork actor a b")).toMatch(/^1 .*SnapshotDamaged/s);
    expect(await host.run("recover actor b")).toMatch(/^0 /);
    await berth.resume("b");
    expect(await host.inside("b", "cat /var/data/note")).toBe("kept");

    spoil("volumes.tar.br");
    expect(await host.run("fork actor a c")).toMatch(/^1 .*SnapshotDamaged/s);
    expect(await host.run("recover actor c")).toContain("has no whole snapshot");
  },
);

test("a template's interval saves the files of an actor that runs on", LONG, async ({ berth, host }) => {
  await host.agent("w", "gvisor");
  await host.running(
    "a",
    "gvisor",
    { args: ["given"] },
    { ...INTERACTIVE, snapshotConfig: { intervalSeconds: 10 } },
  );
  const latest = async () => (await berth.getActor("a")).status!.snapshots.at(-1);
  await host.exec("a", "echo kept >/var/data/note");
  expect(await host.count("a")).toBe(1);
  const { lastAssignedGeneration } = (await berth.getActor("a")).status!;
  await expect
    .poll(latest, { timeout: 60_000 })
    .toMatchObject({ generation: lastAssignedGeneration + 1, fidelity: ROOTFS });
  expect(await host.count("a")).toBe(2);

  await berth.revert("a");
  await berth.resume("a");
  expect([await host.count("a"), await host.exec("a", "cat /var/data/note")]).toEqual([1, "0 kept"]);
});

test("a new actor starts from the golden memory of a Python server", LONG, async ({ berth, host }) => {
  addRealImage(host.images, "python");
  const { bucket, env } = await newStore();
  await host.agent("w", "gvisor", env);
  // The count starts from a number that each boot draws anew.
  const server =
    "exec(open('/srv/server.py').read().replace('count = 0', 'import random; count = random.getrandbits(40)'))";
  const container = { ...PYTHON_ASYNCIO, command: [PYTHON_ASYNCIO.command[0], "-c", server] };
  await host.actor("a", "gvisor", container, {
    snapshotConfig: { goldenSnapshotConfig: { mode: GoldenSnapshotMode.ENABLED } },
  });
  const status = async () =>
    (await berth.control.getActorTemplate({ actorTemplate: ref("a") })).status?.goldenSnapshotStatus;
  await expect.poll(status, { timeout: 120_000 }).toHaveProperty("goldenTag");
  await Promise.all([berth.resume("a"), berth.runningActor("b", { template: "a" })]);
  expect(await host.count("a")).toBe(await host.count("b"));

  await Promise.all(["a", "b"].map((name) => berth.deleteActor(name, { anyState: true })));
  await berth.control.deleteActorTemplate({ actorTemplate: ref("a") });
  await expect.poll(() => minio.keys(bucket)).toEqual([]);
});
