import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test, vi } from "vitest";
import { create, SnapshotRefSchema, timestampDate } from "../../../src/index.js";
import { MEMORY, openStore, released, setUp, signal, VOLUMES } from "./support.js";

describe("a search", () => {
  test("gives the whole snapshots of both formats, newest first, with what they ran as", async () => {
    const { at, store, snapshot, save, plantReleased } = await setUp();
    const sandboxRuntime = {
      sandboxClass: "gvisor",
      version: { schemaVersion: "1", attributes: [{ key: "arch", value: "x64" }] },
    };
    const salvage = create(SnapshotRefSchema, {
      uuid: `${randomUUID()}.0123abcd`,
      generation: 10,
      fidelity: MEMORY,
      actorTemplateUid: "template",
      sandboxRuntime,
    });
    const directories = [await save(salvage), await save({ ...snapshot, generation: 2 }), plantReleased()];
    fs.renameSync(
      await save({ ...snapshot, generation: 11 }),
      at(`store/streams/actor/11-${snapshot.uuid}.partial`),
    );
    const found = await store.search("actor", signal);
    expect(found.map(({ uri }) => fileURLToPath(uri))).toEqual(directories);
    expect(found[0].snapshot).toEqual({ ...salvage, fidelity: VOLUMES });
    expect(found[2].snapshot).toEqual({ ...released, fidelity: MEMORY });
  });

  test("gives the time of the save, or else that of the manifest's file, and reports progress", async () => {
    const { store, snapshot, save, plantReleased } = await setUp();
    const before = Date.now();
    for (const directory of [await save({ ...snapshot, generation: 2 }), plantReleased()])
      fs.utimesSync(join(directory, "manifest"), 1000, 1000);
    const advanced = vi.fn();
    const found = await store.search("actor", signal, advanced);
    const [saved, old] = found.map(({ writeTime }) => timestampDate(writeTime!).getTime());
    expect(saved).toBeGreaterThanOrEqual(before);
    expect(old).toBe(1_000_000);
    expect(advanced).toHaveBeenCalled();
  });

  test("offers the volumes of a snapshot whose memory is damaged, in both formats", async () => {
    const { at, store, snapshot, restore, plantReleased } = await setUp();
    fs.writeFileSync(at("from/file"), "");
    const newer = { ...snapshot, generation: 2 };
    const content = { fidelity: MEMORY, parts: { volumes: at("from"), memory: at("outside") } };
    const { uri } = await store.save("actor", newer, content, { signal });
    const directory = plantReleased();
    const fidelities = async () =>
      (await store.search("actor", signal)).map((found) => found.snapshot?.fidelity);
    expect(await fidelities()).toEqual([MEMORY, MEMORY]);
    fs.truncateSync(join(fileURLToPath(uri), "memory.tar.br"), 5);
    fs.rmSync(join(directory, "1"));
    expect(await fidelities()).toEqual([VOLUMES, VOLUMES]);
    await restore(newer);
    expect(fs.readdirSync(at("to"))).toEqual(["file"]);
  });

  test("gives 16 at most, not counting damaged ones", async () => {
    const { store, snapshot, save } = await setUp();
    for (let generation = 1; generation <= 17; generation++) await save({ ...snapshot, generation });
    fs.rmSync(join(await save({ ...snapshot, generation: 18 }), "volumes.tar.br"));
    const generations = (await store.search("actor", signal)).map((found) => found.snapshot?.generation);
    expect(generations).toEqual(Array.from({ length: 16 }, (_, index) => 17 - index));
  });

  test("rejects when the store is not mounted", async () => {
    const { at, store } = await setUp();
    fs.rmSync(at("store/store-id"));
    await expect(store.search("actor", signal)).rejects.toThrow("is it mounted?");
  });
});

test("a sweep removes the lower generations of both formats", async () => {
  const { at, store, snapshot, save, plantReleased } = await setUp();
  plantReleased();
  fs.mkdirSync(`${await save()}.partial`);
  await save({ ...snapshot, generation: 2 });
  await store.sweep("actor", 2);
  expect(fs.readdirSync(at("store")).sort()).toEqual(["store-id", "streams"]);
  expect(fs.readdirSync(at("store/streams/actor"))).toEqual([`2-${snapshot.uuid}`]);
  await store.sweep("actor", 3);
  expect(fs.readdirSync(at("store/streams"))).toEqual([]);
});

test("a store does not open without GNU tar", async () => {
  const { at } = await setUp();
  vi.stubEnv("PATH", at("from"));
  await expect(openStore(at("store"), at("local"))).rejects.toThrow(/need GNU tar.*ENOENT/);
  fs.writeFileSync(at("from/tar"), "#!/bin/sh\necho bsdtar 3.6.2", { mode: 0o755 });
  await expect(openStore(at("store"), at("local"))).rejects.toThrow(/need GNU tar.*bsdtar 3.6.2/);
});

test("agents that open a new store together agree on its id", async () => {
  const { at } = await setUp();
  const stores = await Promise.all([1, 2, 3, 4].map(() => openStore(at("new"), at("local"))));
  expect(new Set(stores.map(({ store }) => store)).size).toBe(1);
  expect(fs.readdirSync(at("new"))).toEqual(["store-id"]);
});
