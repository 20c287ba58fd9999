import { execFileSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { openDataDirectory } from "../../src/agent/drivers/data-directory.js";
import { Bundle } from "../../src/agent/drivers/oci/bundle.js";
import { GuestBuilds } from "../../src/agent/drivers/oci/guest-builds.js";
import { ImageCache } from "../../src/agent/drivers/oci/image-cache.js";
import { parseImageReference } from "../../src/agent/drivers/oci/image-reference.js";
import { hasExactEnv } from "../../src/agent/drivers/oci/image-settings.js";
import { ImageTags } from "../../src/agent/drivers/oci/image-tags.js";
import { prepareImageVolumes } from "../../src/agent/drivers/oci/volumes.js";
import { Authority } from "../../src/agent/egress/authority.js";
import { NameTable } from "../../src/agent/egress/name-table.js";
import { create, SnapshotRefSchema, timestampDate } from "../../src/index.js";
import { SEED } from "./egress/support.js";
import { scratch } from "./scratch.js";
import { MEMORY, signal } from "./snapshots/support.js";

/**
 * A gVisor agent's data directory and its snapshot store, with a few bytes in place of each large file. Later agents
 * must read them as they are, so never edit them: a new format gets a fixture of its own.
 */
const FIXTURE = join(import.meta.dirname, "../fixtures/agent-format-2");
const IMAGE = "registry.example/app:v1";
const HEX = "ab".repeat(32);
const DIGEST = `sha256:${HEX}`;
const BUILD = `guest-${"cd".repeat(32)}`;
const WEB_ADDRESS = "127.215.117.207";
const DURABLE = create(SnapshotRefSchema, {
  uuid: "1c9f4e0a-52b7-4d83-a6e1-7f20b3c4d5e6",
  generation: 2,
  fidelity: MEMORY,
  actorTemplateUid: "template",
  sandboxRuntime: {
    sandboxClass: "gvisor",
    version: { schemaVersion: "1", attributes: [{ key: "architecture", value: "x86_64" }] },
  },
});
const PAUSED = { ...DURABLE, uuid: "2d8e3f1b-63c8-4e94-b7f2-8031c4d5e6f7", generation: 3, local: true };

const read = (...path: string[]) => fs.readFileSync(join(...path), "utf8");
const shell = (cwd: string, script: string) => execFileSync("sh", ["-ec", script], { cwd, encoding: "utf8" });

/** Opens a copy. With a sandbox in it, it opens only for the worker and the driver that it records. */
async function openFixture(worker = "w1", driver = "gvisor") {
  const root = scratch();
  fs.cpSync(FIXTURE, root, { recursive: true });
  const at = (...path: string[]) => join(root, ...path);
  const data = await openDataDirectory({ worker, dataDir: at("data"), snapshotDir: at("store") }, driver);
  onTestFinished(() => data.release());
  async function acquireImage() {
    const cache = await ImageCache.open(at("data/oci-images"), {});
    return cache.acquire(parseImageReference(`oci:app@${DIGEST}`), { signal, progress: () => undefined });
  }
  return { ...data, at, acquireImage };
}

test("the data directory knows its worker, its driver and its ledger, and the store its id", async () => {
  const { ledger, snapshots } = await openFixture();
  expect(ledger.id).toBe("5d1c0c52-7b0e-4a55-8c36-0f6a3f1d2e47");
  expect(snapshots.store).toBe("1859bb0d-f1bb-4a7e-bea6-dd3d6a5b4308");
  await expect(openFixture("w2")).rejects.toThrow("it belongs to worker w1");
  await expect(openFixture("w1", "runc")).rejects.toThrow("sandboxes of the gvisor driver");
});

test.for([
  ["durable", DURABLE],
  ["local", PAUSED],
] as const)("a %s snapshot gives back its volumes, its root and its memory", async ([, snapshot]) => {
  const { at, snapshots, acquireImage } = await openFixture();
  const bundle = new Bundle(at("bundle"));
  const { volumes, memory, keptRoot } = bundle;
  const root = at("bundle/rootfs");
  fs.mkdirSync(root, { recursive: true });
  await snapshots.restore("actor", snapshot, { volumes, memory }, { signal });

  expect(shell(join(volumes, "data"), "stat -c '%n %A %h %s %Y' *; cat link; tail -c 4 sparse")).toBe(
    [
      "count -rw-r----- 2 3 1000",
      "link lrwxrwxrwx 1 5 1000",
      "same -rw-r----- 2 3 1000",
      "sparse -rw-r--r-- 1 1048580 1000",
      "41",
      "end\n",
    ].join("\n"),
  );
  expect([read(keptRoot.layer, "note"), read(keptRoot.tmp, "note")]).toEqual(["root\n", "tmp\n"]);
  expect(await keptRoot.pinnedDigest(IMAGE)).toBe(DIGEST);
  const place = { directory: volumes, root, durable: [], interactive: true };
  const binds = await prepareImageVolumes(place, await acquireImage(), {});
  expect(binds.map(({ destination, source }) => [destination, read(source, "note")])).toEqual([
    ["/state", "state\n"],
  ]);

  expect(await bundle.imageOfCheckpoint()).toBe(DIGEST);
  expect(await bundle.guestBuildOfCheckpoint()).toBe(BUILD);
  expect(bundle.isCheckpointGated()).toBe(true);
  expect(new NameTable(join(memory, "names")).nameAt(WEB_ADDRESS)).toBe("web.test");
  expect([read(memory, "init"), read(memory, "checkpoint.img")]).toEqual(["init\n", "memory\n"]);
});

test("the snapshots are listed and found, and keep their shared tree until the last is swept", async () => {
  const { at, snapshots } = await openFixture();
  const [found, ...others] = await snapshots.search("actor", signal);
  expect([found.snapshot, timestampDate(found.writeTime!).getTime(), others]).toEqual([DURABLE, 1.7e12, []]);
  expect((await snapshots.list("", signal)).snapshots).toEqual([
    { actorUid: "actor", generation: 2, uuid: DURABLE.uuid, partial: false },
  ]);
  expect([await snapshots.listLocal(), await snapshots.treesOfLocal()]).toEqual([[PAUSED.uuid], [BUILD]]);
  expect(read(new GuestBuilds(snapshots.shared).directoryOf(BUILD), "program")).toBe("guest\n");

  await snapshots.sweep("actor", DURABLE.generation);
  await snapshots.shared.restore(BUILD, at("tree"), { signal });
  expect(shell(at("tree"), "ls -A; cat program")).toBe("program\nguest\n");

  await snapshots.upload("actor", PAUSED, signal);
  await snapshots.sweep("actor", PAUSED.generation + 1);
  expect(shell(at("store"), "find . -type f")).toBe("./store-id\n");
});

test("an ended run gives its output, and its files are salvaged", async () => {
  const { at, endedRuns, snapshots } = await openFixture();
  expect(await endedRuns.list()).toEqual(["crashed"]);
  const output = async (bytesMax: number) => String(await endedRuns.output("crashed", bytesMax));
  expect([await output(100), await output(6), await output(0)]).toEqual(["last words\n", "words\n", ""]);
  const salvage = { ...DURABLE, generation: 4 };
  await endedRuns.salvage("crashed", "actor", salvage, signal);
  await snapshots.restore("actor", salvage, { volumes: at("volumes") }, { signal });
  expect(read(at("volumes/data/count"))).toBe("42\n");
});

test("a running sandbox's record and names are read whole", async () => {
  const directory = join((await openFixture()).sandboxes, "running");
  const cgroup = "/sys/fs/cgroup/berth/berth-running";
  expect(await new Bundle(directory).readRecord()).toEqual({
    actorUid: "actor",
    cgroup: {
      version: 2,
      path: "/berth/berth-running",
      cpu: cgroup,
      memory: cgroup,
      pids: cgroup,
      all: [cgroup],
    },
    digest: DIGEST,
    guestBuild: BUILD,
    gated: true,
    disk: { limit: "1Mi", limitBytes: 2 ** 20, allowedBytes: 2 ** 25 },
    monitor: { boot: "boot", pid: 4321, startTicks: 99 },
    ports: { inner: 8080, host: 40_000 },
    adoptable: true,
  });
  expect(new NameTable(join(directory, "names")).nameAt(WEB_ADDRESS)).toBe("web.test");
});

test("a cached image has its settings, and its tag is remembered", async () => {
  const { at, acquireImage } = await openFixture();
  expect(await hasExactEnv(at("data/oci-images", HEX))).toBe(true);
  expect((await acquireImage()).settings).toEqual({
    entrypoint: ["counter"],
    cmd: ["--quiet"],
    env: ["PATH=/bin", "HOME=/www"],
    cwd: "/www",
    user: { uid: 1000, gid: 1000, additionalGids: [1000] },
    volumes: ["/state"],
  });
  // A new tag has the file written again from what was read.
  const file = at("data/oci-images/tags.json");
  const newer = "registry.example/app:v2";
  new ImageTags(file, {}, { isCached: () => true, signal }).remember(parseImageReference(newer), DIGEST);
  expect(JSON.parse(read(file))).toEqual([IMAGE, newer].map((name) => [name, DIGEST]));
});

test("the egress authority that a suspended sandbox trusts still signs for the same seed", async () => {
  const trusted = new X509Certificate(read(FIXTURE, "egress-authority.pem"));
  const issued = new X509Certificate((await new Authority(SEED).issue("web.test")).cert);
  expect([issued.checkIssued(trusted), issued.verify(trusted.publicKey)]).toEqual([true, true]);
});
