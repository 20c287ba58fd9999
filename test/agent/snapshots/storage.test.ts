import { randomBytes, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { forEachAtOnce } from "../../../src/agent/host/for-each-at-once.js";
import { SnapshotCache } from "../../../src/agent/snapshots/cache.js";
import { DirectoryStorage } from "../../../src/agent/snapshots/storage/directory.js";
import { parseS3Url } from "../../../src/agent/snapshots/storage/s3-url.js";
import { S3Storage } from "../../../src/agent/snapshots/storage/s3.js";
import type { Storage } from "../../../src/agent/snapshots/storage/storage.js";
import { SnapshotStore } from "../../../src/agent/snapshots/store.js";
import { create, SnapshotFidelity, type SnapshotRef, SnapshotRefSchema } from "../../../src/index.js";
import { type Minio, startMinio } from "../../support/minio.js";
import { startProxy } from "../../support/proxy.js";
import { isOnPath } from "../../support/tools.js";
import { scratch } from "../scratch.js";
import { canMount, RELEASED, released, signal } from "./support.js";

const MIB = 2 ** 20;
const KEEP_NONE = 2 ** 31 - 1;
const hasMinio = isOnPath("minio");
const UNAVAILABLE = { reason: "StoreUnavailable", workerFault: true };

let minio: Minio;
beforeAll(async () => {
  if (hasMinio) minio = await startMinio();
});
afterAll(() => hasMinio && minio.stop());

const snapshotOf = (generation: number) => create(SnapshotRefSchema, { uuid: randomUUID(), generation });

async function inDirectory() {
  const root = scratch();
  return {
    storage: await DirectoryStorage.open(root),
    files: async () =>
      fs
        .readdirSync(root, { recursive: true, encoding: "utf8" })
        .filter((path) => !/^(store-id|streams|shared)$/.test(path)),
    plant: async (path: string, content: Buffer | string) => {
      fs.mkdirSync(join(root, path, ".."), { recursive: true });
      fs.writeFileSync(join(root, path), content);
    },
  };
}

/** Reached through a proxy, whose links a test can break. */
async function inS3({ server = minio, stallMs = 20_000 } = {}) {
  const [bucket, proxy] = await Promise.all([server.newBucket(), startProxy(server.port)]);
  onTestFinished(() => proxy.close().catch(() => undefined));
  for (const [name, value] of Object.entries(server.environment(proxy.port))) vi.stubEnv(name, value);
  const open = (url = `s3://${bucket}/a/b`) => S3Storage.open(parseS3Url(url)!, stallMs);
  return {
    bucket,
    proxy,
    open,
    storage: await open(),
    files: async () => (await server.keys(bucket)).map((key) => key.slice("a/b/".length)),
    plant: async (path: string, content: Buffer | string) =>
      void (await server.client.putObject({
        Bucket: bucket,
        Key: `a/b/${path}`,
        Body: Buffer.from(content),
      })),
  };
}

async function plantSnapshots(plant: (path: string, content: string) => Promise<void>, length: number) {
  const stored = Array.from({ length }, (_, index) => ({
    actorUid: `actor${index % 12}`,
    generation: index,
    uuid: randomUUID(),
    partial: index % 7 === 0,
  }));
  await forEachAtOnce(stored, ({ actorUid, generation, uuid, partial }) =>
    plant(`streams/${actorUid}/${generation}-${uuid}/${partial ? "volumes.tar.br" : "manifest"}`, ""),
  );
  return stored;
}

/** One agent's store, with a tree named `tree`, and a snapshot's worth of files. */
async function worker(storage: Storage, cacheBytes = 0) {
  const root = scratch();
  const at = (...path: string[]) => join(root, ...path);
  for (const name of ["local", "trees/tree", "volumes"]) fs.mkdirSync(at(name), { recursive: true });
  fs.writeFileSync(at("trees/tree/program"), "code");
  const cache = await SnapshotCache.open(at("cache"), cacheBytes);
  const store = await SnapshotStore.open(storage, { local: at("local"), trees: at("trees"), cache });
  return {
    at,
    store,
    async save(
      snapshot: SnapshotRef,
      data: Buffer | string = "data",
      { actor = "actor", trees = [] as string[] } = {},
    ) {
      const [volumes, memory] = [fs.mkdtempSync(at("volumes-")), fs.mkdtempSync(at("memory-"))];
      fs.writeFileSync(join(volumes, "file"), data);
      fs.writeFileSync(join(memory, "pages"), "pages");
      return store.save(
        actor,
        snapshot,
        { fidelity: SnapshotFidelity.MEMORY, parts: { volumes, memory }, trees },
        { signal: new AbortController().signal },
      );
    },
    async restore(snapshot: SnapshotRef, actor = "actor") {
      const [volumes, memory] = [at(randomUUID()), at(randomUUID())];
      await store.restore(actor, snapshot, { volumes, memory }, { signal: new AbortController().signal });
      expect(fs.readFileSync(join(memory, "pages"), "utf8")).toBe("pages");
      return fs.readFileSync(join(volumes, "file"));
    },
    async restoreTree() {
      const to = at(randomUUID());
      await store.shared.restore("tree", to, { signal });
      return fs.readFileSync(join(to, "program"), "utf8");
    },
    cachedBytes: () =>
      fs.readdirSync(at("cache")).reduce((sum, name) => {
        const stats = fs.statSync(at("cache", name), { throwIfNoEntry: false });
        return sum + (stats?.isFile() ? stats.size : 0);
      }, 0),
  };
}

describe.for([["a directory", inDirectory], ...(hasMinio ? [["S3", inS3] as const] : [])] as const)(
  "in %s,",
  ([, setUp]) => {
    test("another agent restores a snapshot for another actor, and a sweep spares it while it is shared", async () => {
      const { storage, files } = await setUp();
      const [one, other] = [await worker(storage), await worker(storage)];
      const [first, shared, last] = [snapshotOf(1), snapshotOf(2), snapshotOf(10)];
      const data = randomBytes(9 * MIB);
      await Promise.all([one.save(first), one.save(shared, data), one.save(last)]);
      await other.store.sweep("actor", 10, [shared.uuid]);
      expect((await other.store.search("actor", signal)).map(({ snapshot }) => snapshot?.generation)).toEqual(
        [10, 2],
      );
      expect((await other.restore({ ...shared, writerUid: "actor" }, "fork")).equals(data)).toBe(true);
      await expect(other.restore(first)).rejects.toMatchObject({ reason: "SnapshotMissing" });
      await other.store.sweep("actor", KEEP_NONE);
      expect(await files()).toEqual([]);
    });

    test("what the release wrote is restored, listed and spared", async () => {
      const { storage, plant, files } = await setUp();
      const { store, at } = await worker(storage);
      for (const name of fs.readdirSync(RELEASED))
        await plant(`actor/1-${released.uuid}/${name}`, fs.readFileSync(join(RELEASED, name)));
      await store.sweep("actor", KEEP_NONE, [released.uuid]);
      await store.restore("fork", { ...released, writerUid: "actor" }, { volumes: at("to") }, { signal });
      expect(fs.readFileSync(at("to/data/link"), "utf8")).toBe("41\n");
      expect((await store.list("", signal)).snapshots).toEqual([
        { actorUid: "actor", generation: 1, uuid: released.uuid, partial: false },
      ]);
      await store.sweep("actor", KEEP_NONE);
      expect(await files()).toEqual([]);
    });

    test("a listing has every snapshot and no stranger's files, and can go on after any folder", async () => {
      const { storage, plant } = await setUp();
      const stored = await plantSnapshots(plant, 105);
      await plant("photos/2024-summer/manifest", "");
      const { snapshots } = await (await worker(storage)).store.list("", signal);
      expect(snapshots.sort((a, b) => a.generation - b.generation)).toEqual(stored);
      const pathsAfter = async (after = "") =>
        (await Readable.from(storage.list("", { signal }, after)).toArray()).map(({ path }) => path);
      const all = await pathsAfter();
      for (const index of [0, 1, 9, 10, 60, 105])
        expect(await pathsAfter(all[index])).toEqual(all.slice(index + 1));
    });

    test("a shared tree is stored once, and goes with the last snapshot that needs it", async () => {
      const { storage, files } = await setUp();
      const [one, other] = [await worker(storage), await worker(storage)];
      const [a, b, paused] = [snapshotOf(1), snapshotOf(1), { ...snapshotOf(1), local: true }];
      await one.save(paused, "", { actor: "paused", trees: ["tree"] });
      expect([await files(), await one.store.treesOfLocal()]).toEqual([[], ["tree"]]);
      await Promise.all([
        one.save(a, "", { actor: "a", trees: ["tree"] }),
        one.save(b, "", { actor: "b", trees: ["tree"] }),
      ]);
      await one.store.upload("paused", paused, signal);
      expect((await files()).filter((path) => path.endsWith("files.tar.br"))).toHaveLength(1);
      await other.store.sweep("a", KEEP_NONE);
      await other.store.remove([{ ...b, actorUid: "b" }], signal);
      await other.store.sweep("paused", KEEP_NONE, [paused.uuid]);
      expect(await other.restoreTree()).toBe("code");
      await other.store.sweep("paused", KEEP_NONE);
      expect(await files()).toEqual([]);
    });

    test.for(["retires", "removes"])(
      "a save keeps its tree, though it comes just before a sweep %s that",
      async (step) => {
        const { storage, files } = await setUp();
        const [saver, sweeper] = [await worker(storage), await worker(storage)];
        await saver.save(snapshotOf(1), "", { actor: "old", trees: ["tree"] });
        const folderAt = storage.folder.bind(storage);
        let saved: Promise<unknown> | undefined;
        vi.spyOn(storage, "folder").mockImplementation((path) => {
          const folder = folderAt(path);
          if (!path.includes(step === "retires" ? "/retired/" : "/copies/")) return folder;
          const afterSave =
            <Args extends unknown[]>(work: (...args: Args) => Promise<void>) =>
            async (...args: Args) => {
              await (saved ??= saver.save(snapshotOf(1), "", { actor: "new", trees: ["tree"] }));
              await work(...args);
            };
          if (step === "retires") folder.write = afterSave(folder.write.bind(folder));
          else folder.remove = afterSave(folder.remove.bind(folder));
          return folder;
        });
        await sweeper.store.sweep("old", KEEP_NONE);
        expect(saved).toBeDefined();
        expect(await sweeper.restoreTree()).toBe("code");
        await sweeper.store.sweep("new", KEEP_NONE);
        expect(await files()).toEqual([]);
      },
    );
  },
);

test("a page of a listing has 1,000 snapshots at most", async () => {
  const { storage, plant } = await inDirectory();
  await plantSnapshots(plant, 1003);
  const { store } = await worker(storage);
  const first = await store.list("", signal);
  const second = await store.list(first.nextPageToken, signal);
  expect([first.snapshots.length, second.snapshots.length, second.nextPageToken]).toEqual([1000, 3, ""]);
});

describe.runIf(hasMinio)("S3", () => {
  test("is named by its URL, unless it was copied from another store", async () => {
    const { storage, bucket, plant, open } = await inS3();
    expect([storage.id, (await open(`s3://${bucket}/`)).id]).toEqual([
      `s3://${bucket}/a/b`,
      `s3://${bucket}`,
    ]);
    await plant("store-id", "s3://elsewhere\n");
    expect((await open()).id).toBe("s3://elsewhere");
  });

  test("does not open with a wrong key, or without its bucket", async () => {
    const { open } = await inS3();
    await expect(open("s3://absent")).rejects.toThrow("NoSuchBucket");
    vi.stubEnv("AWS_SECRET_ACCESS_KEY", "wrong");
    await expect(open()).rejects.toThrow("SignatureDoesNotMatch");
  });

  test("gets a part again, and gives the rest of a download, after a broken connection", async () => {
    const { storage, proxy, files } = await inS3();
    const [{ save, restore }, snapshot, data] = [await worker(storage), snapshotOf(1), randomBytes(17 * MIB)];
    await Promise.all([proxy.after("partNumber=2", "cut"), save(snapshot, data)]);
    expect(await files()).toHaveLength(3);
    let carried = 0;
    proxy.rewrite = (bytes) => {
      if (carried < 5 * MIB && (carried += bytes.length) >= 5 * MIB) proxy.cut();
      return bytes;
    };
    const resumed = vi.fn();
    void proxy.after("range: bytes=", "cut").then(resumed);
    expect((await restore(snapshot)).equals(data)).toBe(true);
    expect(resumed).toHaveBeenCalled();
  });

  test("that goes down in a download is blamed, and the snapshot is not", async () => {
    const { storage, proxy } = await inS3();
    const [{ save, restore, store }, snapshot] = [await worker(storage), snapshotOf(1)];
    await save(snapshot, randomBytes(4 * MIB));
    let carried = 0;
    proxy.rewrite = (bytes) => {
      if (carried < MIB && (carried += bytes.length) >= MIB) void proxy.close();
      return bytes;
    };
    await expect(restore(snapshot)).rejects.toMatchObject(UNAVAILABLE);
    await expect(store.search("actor", signal)).rejects.toMatchObject(UNAVAILABLE);
    await expect(save(snapshotOf(2))).rejects.toThrow("ECONNREFUSED");
  });

  test("that stalls fails the save, and a sweep removes the parts", async () => {
    const { storage, proxy, bucket, files } = await inS3({ stallMs: 1000 });
    const [{ save, store }, snapshot] = [await worker(storage), snapshotOf(1)];
    void proxy.after("partNumber=1", "stall");
    await expect(save(snapshot, randomBytes(9 * MIB))).rejects.toMatchObject({
      ...UNAVAILABLE,
      message: expect.stringContaining("timed out"),
    });
    proxy.cut();
    proxy.resume();
    const uploads = () => minio.uploads(bucket, `a/b/streams/actor/1-${snapshot.uuid}/volumes.tar.br`);
    expect([await uploads(), await store.find("actor", snapshot)]).toEqual([1, undefined]);
    expect((await store.list("", signal)).snapshots).toMatchObject([{ uuid: snapshot.uuid, partial: true }]);
    await store.sweep("actor", 2);
    expect([await uploads(), await files()]).toEqual([0, []]);
  });

  test.runIf(canMount)("that is full fails the save, which leaves nothing", async () => {
    const server = await startMinio("4m");
    onTestFinished(() => server.stop());
    const { storage, files } = await inS3({ server });
    server.fillDisk();
    await expect((await worker(storage)).save(snapshotOf(1), "data")).rejects.toThrow(
      /XMinioStorageFull|no space left/,
    );
    expect(await files()).toEqual([]);
  });

  test("gives changed bytes, and they are neither used nor cached", async () => {
    const { storage, proxy } = await inS3();
    const [snapshot, data, reader] = [snapshotOf(1), randomBytes(MIB), await worker(storage, 8 * MIB)];
    await (await worker(storage)).save(snapshot, data);
    proxy.rewrite = (bytes) => (bytes.length > 10_000 ? bytes.fill(0, 5000, 5010) : bytes);
    await expect(reader.restore(snapshot)).rejects.toThrow("does not match its checksum");
    proxy.rewrite = (bytes) => bytes;
    expect((await reader.restore(snapshot)).equals(data)).toBe(true);
  });
});

test.for([
  "s3://",
  "s3://B",
  "s3://bucket//a",
  "s3://bucket/../a",
  "s3://bucket/a?b",
  "gs://bucket",
  `s3://bucket/${"a".repeat(120)}`,
])("%s is no URL of a store", (text) => expect(parseS3Url(text)).toBeUndefined());

describe("the cache", () => {
  async function setUp(cacheBytes: number) {
    const { storage } = await inDirectory();
    const folderAt = storage.folder.bind(storage);
    const downloads: string[] = [];
    vi.spyOn(storage, "folder").mockImplementation((path) => {
      const folder = folderAt(path);
      const read = folder.read.bind(folder);
      folder.read = (name, transfer) => (name === "manifest" || downloads.push(name), read(name, transfer));
      return folder;
    });
    return { storage, downloads, ...(await worker(storage, cacheBytes)) };
  }

  test("spares the writer any download, and another agent all but one for ten forks", async () => {
    const { storage, downloads, save, restore } = await setUp(MIB);
    const [snapshot, other] = [snapshotOf(1), await worker(storage, MIB)];
    await save(snapshot);
    expect([String(await restore(snapshot)), downloads]).toEqual(["data", []]);
    const forks = Array.from({ length: 10 }, (_, fork) =>
      other.restore({ ...snapshot, writerUid: "actor" }, `fork${fork}`),
    );
    expect((await Promise.all(forks)).map(String)).toEqual(Array(10).fill("data"));
    expect(downloads.sort()).toEqual(["memory.tar.br", "volumes.tar.br"]);
  });

  test("stays within its size by dropping the least recently used, and passes over a large snapshot", async () => {
    const { downloads, save, restore, cachedBytes } = await setUp(2.5 * MIB);
    const [used, unused, last, large] = [snapshotOf(1), snapshotOf(2), snapshotOf(3), snapshotOf(4)];
    for (const snapshot of [used, unused]) await save(snapshot, randomBytes(MIB));
    await restore(used);
    await save(last, randomBytes(MIB));
    for (const snapshot of [used, last]) await restore(snapshot);
    expect(downloads).toEqual([]);
    await restore(unused);
    expect(downloads).toContain("volumes.tar.br");
    await save(large, randomBytes(3 * MIB));
    expect(await restore(large)).toHaveLength(3 * MIB);
    await expect.poll(cachedBytes).toBeLessThan(2.5 * MIB);
  });

  test("fails nothing when its directory is gone", async () => {
    const { at, save, restore } = await setUp(MIB);
    const [before, after] = [snapshotOf(1), snapshotOf(2)];
    await save(before);
    fs.rmSync(at("cache"), { recursive: true });
    await save(after);
    expect([String(await restore(before)), String(await restore(after))]).toEqual(["data", "data"]);
  });

  test("forgets what its agent sweeps", async () => {
    const { at, store, save } = await setUp(MIB);
    await save(snapshotOf(1));
    expect(fs.readdirSync(at("cache"))).toHaveLength(2);
    await store.sweep("actor", KEEP_NONE);
    await expect.poll(() => fs.readdirSync(at("cache"))).toEqual([]);
  });
});
