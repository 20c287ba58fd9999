import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readManifest } from "../../../src/agent/snapshots/manifest.js";
import { DirectoryFolder } from "../../../src/agent/snapshots/storage/directory.js";
import { DAMAGED, MEMORY, released, setUp, signal, writeManifest } from "./support.js";

describe("a snapshot of format 1", () => {
  test("is found and restored", async () => {
    const { at, store, plantReleased } = await setUp();
    const directory = plantReleased();
    expect(await store.find("actor", released)).toEqual({ fidelity: MEMORY, uri: `file://${directory}` });
    await store.restore("actor", released, { volumes: at("to"), memory: at("memory") }, { signal });
    expect(fs.readFileSync(at("to/data/link"), "utf8")).toBe("41\n");
    expect(fs.statSync(at("to/data/count"))).toMatchObject({ mode: 0o100640, mtimeMs: 1_000_000 });
    expect(fs.readFileSync(at("memory/checkpoint.img"), "utf8")).toBe("memory\n");
  });

  test("is uploaded as it is, to where released agents look", async () => {
    const { store, shell, plantReleased } = await setUp();
    plantReleased(`local/${released.uuid}`);
    await store.upload("actor", released, signal);
    expect(shell(`store/actor/1-${released.uuid}`, "cksum *")).toBe(
      shell(`local/${released.uuid}`, "cksum *"),
    );
  });

  test("is neither restored, uploaded nor offered once a file has changed", async () => {
    const { store, restore, plantReleased } = await setUp();
    fs.writeFileSync(join(plantReleased(`local/${released.uuid}`), "0"), "42\n");
    await expect(store.upload("actor", released, signal)).rejects.toMatchObject(DAMAGED);
    fs.writeFileSync(join(plantReleased(), "0"), "42\n");
    await expect(restore(released)).rejects.toThrow("data/count does not match its checksum");
    expect(await store.search("actor", signal)).toEqual([]);
  });

  test.for(["/link/new", "/../outside/new"])("with the path %s writes nothing there", async (path) => {
    const { at, restore, plantReleased } = await setUp();
    const directory = plantReleased();
    const manifest = await readManifest(new DirectoryFolder(directory, "."), released.uuid, { signal });
    if (manifest?.format !== 1) throw new Error("the fixture is not of format 1");
    const [root] = manifest.parts.volumes;
    manifest.parts.volumes.push(
      { ...root, type: "link", path: "/link", target: at("outside") },
      { ...root, path },
    );
    writeManifest(directory, manifest);
    await expect(restore(released)).rejects.toThrow("lies outside");
    expect(fs.readdirSync(at("outside"))).toEqual(["secret"]);
  });
});
