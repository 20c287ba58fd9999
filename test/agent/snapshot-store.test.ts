import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { removeTree } from "../../src/agent/host/files.js";
import { readManifest, writeManifest } from "../../src/agent/host/snapshot-manifest.js";
import { SnapshotStore } from "../../src/agent/host/snapshot-store.js";
import { create, SnapshotFidelity, SnapshotRefSchema } from "../../src/index.js";

const { signal } = new AbortController();

async function setUp() {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "berth-snapshots-")));
  onTestFinished(() => removeTree(root));
  const at = (path: string) => join(root, path);
  for (const name of ["local", "from", "outside"]) fs.mkdirSync(at(name));
  fs.writeFileSync(at("outside/secret"), "secret");
  const store = await SnapshotStore.open(at("store"), at("local"));
  const snapshot = create(SnapshotRefSchema, { uuid: randomUUID(), generation: 1 });
  const content = { fidelity: SnapshotFidelity.VOLUMES, parts: { volumes: at("from") } };
  return {
    at,
    snapshot,
    save: async () => fileURLToPath((await store.save("actor", snapshot, content, signal)).uri),
    restore: () => store.restore("actor", snapshot, { volumes: at("to") }, signal),
  };
}

test("a tree comes back with its names, modes and times, and its links unfollowed", async () => {
  const { at, save, restore } = await setUp();
  const notUtf8 = (directory: string) =>
    Buffer.concat([Buffer.from(at(directory)), Buffer.from([47, 255, 10])]);
  const large = Buffer.alloc(700_000, "0123456");
  fs.writeFileSync(notUtf8("from"), large);
  fs.mkdirSync(at("from/shut"));
  fs.writeFileSync(at("from/shut/é"), "", { mode: 0o755 });
  fs.utimesSync(at("from/shut/é"), 1000, 1000);
  fs.chmodSync(at("from/shut"), 0o555);
  fs.symlinkSync(at("outside"), at("from/link"));
  execFileSync("mkfifo", [at("from/fifo")]);

  expect(fs.readdirSync(await save()).sort()).toEqual(["0", "1", "manifest"]);
  await restore();
  expect(fs.readFileSync(notUtf8("to")).equals(large)).toBe(true);
  expect(fs.statSync(at("to/shut/é"))).toMatchObject({ mode: 0o100755, mtimeMs: 1_000_000 });
  expect(fs.statSync(at("to/shut")).mode).toBe(0o40555);
  expect(fs.readlinkSync(at("to/link"))).toBe(at("outside"));
  expect(fs.existsSync(at("to/fifo"))).toBe(false);
  await removeTree(at("to"));
  expect(fs.readdirSync(at("outside"))).toEqual(["secret"]);
});

test("a directory that has been replaced by a link is not saved", async () => {
  const { at, save } = await setUp();
  fs.rmdirSync(at("from"));
  fs.symlinkSync(at("outside"), at("from"));
  await expect(save()).rejects.toThrow("replaced by a link");
  expect(fs.readdirSync(at("store/actor"))).toEqual([]);
});

test.for<[string, (directory: string) => void, string]>([
  ["a lost file", (directory) => fs.rmSync(join(directory, "0")), "SnapshotDamaged"],
  ["a cut manifest", (directory) => fs.truncateSync(join(directory, "manifest"), 99), "SnapshotDamaged"],
  ["a partial snapshot", (directory) => fs.renameSync(directory, `${directory}.partial`), "SnapshotMissing"],
])("%s is noticed", async ([, damage, reason]) => {
  const { at, save, restore } = await setUp();
  fs.writeFileSync(at("from/file"), "text");
  damage(await save());
  await expect(restore()).rejects.toMatchObject({ reason, workerFault: false });
});

test.for(["/link/new", "/../outside/new"])(
  "a manifest with the path %s writes nothing there",
  async (path) => {
    const { at, snapshot, save, restore } = await setUp();
    fs.symlinkSync(at("outside"), at("from/link"));
    const directory = await save();
    const manifest = (await readManifest(directory, snapshot.uuid))!;
    manifest.parts.volumes.push({ ...manifest.parts.volumes[0], path });
    await writeManifest(directory, manifest);
    await expect(restore()).rejects.toThrow("lies outside");
    expect(fs.readdirSync(at("outside"))).toEqual(["secret"]);
  },
);

test("agents that open a new store together agree on its id", async () => {
  const { at } = await setUp();
  const stores = await Promise.all([1, 2, 3, 4].map(() => SnapshotStore.open(at("new"), at("local"))));
  expect(new Set(stores.map(({ store }) => store)).size).toBe(1);
  expect(fs.readdirSync(at("new"))).toEqual(["store-id"]);
});
