import { execFileSync, spawnSync } from "node:child_process";
import { createHash, randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { brotliCompressSync } from "node:zlib";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { removeTree } from "../../src/agent/host/files.js";
import { encodeManifest, type Manifest, readManifest } from "../../src/agent/snapshots/manifest.js";
import { DirectoryFolder, DirectoryStorage } from "../../src/agent/snapshots/storage/directory.js";
import { SnapshotStore } from "../../src/agent/snapshots/store.js";
import { create, SnapshotFidelity, SnapshotRefSchema, timestampDate } from "../../src/index.js";

const { signal } = new AbortController();
const { MEMORY, VOLUMES } = SnapshotFidelity;
const isRoot = process.getuid?.() === 0;
const canMount = isRoot && spawnSync("unshare", ["--mount", "true"]).status === 0;
const hasXattrTools = spawnSync("getfattr", ["--version"]).status === 0;
const DAMAGED = { reason: "SnapshotDamaged", workerFault: false };

/** Written by the store of Berth 0.1.0: `data/count` and a link to it as volumes, and one file as memory. */
const RELEASED = join(import.meta.dirname, "../fixtures/released-snapshot");
const released = create(SnapshotRefSchema, { uuid: "0b5e7c1a-3d52-4f0e-9a41-6c2f8d7e1b90", generation: 1 });

async function openStore(durable: string, local: string) {
  return SnapshotStore.open(await DirectoryStorage.open(durable), { local, trees: local });
}

function writeManifest(directory: string, manifest: Manifest) {
  fs.writeFileSync(join(directory, "manifest"), encodeManifest(manifest));
}

async function setUp() {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "berth-snapshots-")));
  onTestFinished(() => removeTree(root));
  const at = (path: string) => join(root, path);
  for (const name of ["local", "from", "outside"]) fs.mkdirSync(at(name));
  fs.writeFileSync(at("outside/secret"), "secret");
  const store = await openStore(at("store"), at("local"));
  const snapshot = create(SnapshotRefSchema, { uuid: randomUUID(), generation: 1 });
  const content = { fidelity: VOLUMES, parts: { volumes: at("from") } };
  const shell = (directory: string, script: string) =>
    execFileSync("bash", ["-ec", script], { cwd: at(directory), encoding: "latin1" });
  const save = async (ref = snapshot) => fileURLToPath((await store.save("actor", ref, content, signal)).uri);
  return {
    at,
    store,
    snapshot,
    content,
    shell,
    save,
    restore: (ref = snapshot) => store.restore("actor", ref, { volumes: at("to") }, signal),
    /** All that `stat` says of each file in a tree, and a checksum of the small ones. */
    list: (directory: string) =>
      shell(
        directory,
        `find . ! -type s -printf '%p %y %m %U:%G %n %T@ %l\\n' -type f -size -2000k -exec cksum {} \\; | sort`,
      ),
    /** Saves a snapshot whose stream is `stream`, under a checksum that is right. */
    plant: async (stream: Buffer) => {
      const directory = await save();
      fs.writeFileSync(join(directory, "volumes.tar.br"), stream);
      const volumes = { sha256: createHash("sha256").update(stream).digest("hex"), bytes: stream.length };
      writeManifest(directory, { ...snapshot, fidelity: VOLUMES, format: 2, parts: { volumes } });
    },
    plantReleased: (path = `store/actor/1-${released.uuid}`) => {
      fs.cpSync(RELEASED, at(path), { recursive: true });
      return at(path);
    },
    /** Runs `work` on the built store in a new process, after `prelude`. Gives the class and message of its error. */
    inOwnProcess: (work: string, prelude = "") => {
      const script = `
        const { SnapshotStore } = await import("${new URL("../../dist/src/agent/snapshots/store.js", import.meta.url).href}");
        const { removeTree } = await import("${new URL("../../dist/src/agent/host/files.js", import.meta.url).href}");
        const { DirectoryStorage } = await import("${new URL("../../dist/src/agent/snapshots/storage/directory.js", import.meta.url).href}");
        const [ref, content] = ${JSON.stringify([snapshot, content])}, { signal } = new AbortController();
        const store = await SnapshotStore.open(await DirectoryStorage.open("store"), { local: "local" });
        const save = () => store.save("actor", ref, content, signal);
        const restore = (volumes) => store.restore("actor", ref, { volumes }, signal);
        try { ${work} } catch (error) { console.log(error.reason ?? "Error", error.message) }`;
      const node = [process.execPath, "--input-type=module", "--eval", script];
      const [program, ...args] = prelude
        ? ["unshare", "--mount", "sh", "-ec", `${prelude}; exec "$@"`, "sh", ...node]
        : node;
      return execFileSync(program, args, { cwd: root, encoding: "utf8" }).trim();
    },
  };
}

/** A tar archive of empty members, each a name, a type flag (0 file, 1 hard link, 2 symlink, 5 directory) and a target. */
function archive(...members: [name: string, type: string, target?: string][]) {
  const headers = members.map(([name, type, target = ""]) => {
    const header = Buffer.alloc(512);
    const fields = {
      0: name,
      100: "0000777",
      108: "0",
      116: "0",
      124: "0",
      136: "0",
      148: " ".repeat(8),
      156: type,
      157: target,
      257: "ustar  ",
    };
    for (const [offset, text] of Object.entries(fields)) header.write(text, Number(offset));
    const sum = header.reduce((total, byte) => total + byte);
    header.write(`${sum.toString(8).padStart(6, "0")}\0`, 148);
    return header;
  });
  return Buffer.concat([...headers, Buffer.alloc(1024)]);
}

/** Makes a chain of directories whose path is about 10,000 bytes. */
const DEEP_TREE = `name=$(printf %0200d 0); for _ in $(seq 50); do mkdir $name; cd $name; done; touch file`;

describe("a saved tree", () => {
  test("comes back with its names, links, holes, modes and times", async () => {
    const { at, shell, list, save, restore } = await setUp();
    fs.writeFileSync(at("from/large"), randomBytes(700_000));
    shell(
      "from",
      `echo 1 > $'\\377\\n'; echo 2 > é; echo 3 > ./--help; echo 4 > 'back\\nslash'; ln -s $'\\376é' odd-link
       ln large second; mkfifo fifo; touch -d 1960-01-01 old; touch -d '2200-01-01 00:00:00.123456789' future
       truncate -s 9G $'sparse\\377'; echo end >> $'sparse\\377'; chmod 4751 large
       mkdir shut; ln -s ${at("outside")} shut/absolute; ln -s ../../outside shut/relative; chmod 555 shut`,
    );
    const server = createServer().listen(at("from/socket"));
    onTestFinished(() => void server.close());
    await once(server, "listening");

    expect(fs.readdirSync(await save()).sort()).toEqual(["manifest", "volumes.tar.br"]);
    await restore();
    expect(list("to")).toBe(list("from"));
    expect(shell("to", "tail -c 4 sparse*; stat -c %s sparse*")).toBe(`end\n${9 * 2 ** 30 + 4}\n`);
    expect(Number(shell("to", "du -k sparse* | cut -f1"))).toBeLessThan(1024);
    expect(fs.existsSync(at("to/socket"))).toBe(false);
    await removeTree(at("to"));
    expect(fs.readdirSync(at("outside"))).toEqual(["secret"]);
  });

  test.runIf(canMount && hasXattrTools)(
    "comes back with its owners, devices and extended attributes",
    async () => {
      const { shell, list, save, restore } = await setUp();
      shell(
        "from",
        `mknod whiteout c 0 0; mknod null c 1 3; mkdir opaque; echo 1 > program; chown 3000000:1001 program opaque
       setfattr -n trusted.overlay.opaque -v y opaque; setfattr -n user.binary -v 0x000aff program
       setfattr -n security.capability -v 0x0100000200200000000000000000000000000000 program`,
      );
      await save();
      await restore();
      const details = "getfattr -d -m - -e hex opaque program; stat -c %t:%T whiteout null";
      expect(shell("to", details)).toBe(shell("from", details));
      expect(shell("to", details)).toContain("security.capability");
      expect(list("to")).toBe(list("from"));
    },
  );

  test.runIf(isRoot && hasXattrTools)(
    "comes back, and can be removed, for an agent that is not root",
    async () => {
      const { shell, list, inOwnProcess } = await setUp();
      shell(
        "from",
        "mkdir shut; echo 1 > shut/file; setfattr -n user.a -v 1 . shut/file; ln -s /etc shut/link; touch shut/plain; chmod 444 shut/plain; chmod 555 shut",
      );
      shell("", "chown -hR 65534:65534 .");
      const asNobody = "process.setgid(65534); process.setuid(65534);";
      expect(inOwnProcess(`${asNobody} await save(); await restore("to")`)).toBe("");
      expect(list("to")).toBe(list("from"));
      expect(shell("to", "getfattr --only-values -n user.a . shut/file")).toBe("11");
      expect(inOwnProcess(`${asNobody} await removeTree("to"); await removeTree("store/streams")`)).toBe("");
      shell("from", "chmod 444 shut/file");
      expect(inOwnProcess(`${asNobody} await save()`)).toContain("only root could restore ./shut/file");
      shell("from", "chmod 0 shut/file");
      expect(inOwnProcess(`${asNobody} await save()`)).toMatch(/^Error .*shut\/file.*Permission denied/);
    },
  );

  test("is not changed by the agent's TAR_OPTIONS", async () => {
    const { at, save, restore } = await setUp();
    vi.stubEnv("TAR_OPTIONS", "--exclude=file");
    onTestFinished(() => void vi.unstubAllEnvs());
    fs.writeFileSync(at("from/file"), "");
    await save();
    await restore();
    expect(fs.readdirSync(at("to"))).toEqual(["file"]);
  });

  test("can be a local salvage that is uploaded, and restored without its memory", async () => {
    const { at, store, snapshot } = await setUp();
    fs.writeFileSync(at("from/file"), randomBytes(2 ** 20));
    const local = { ...snapshot, uuid: `${snapshot.uuid}.0123abcd`, local: true };
    const content = { fidelity: MEMORY, parts: { volumes: at("from"), memory: at("outside") } };
    const advances = [vi.fn(), vi.fn(), vi.fn()];
    expect(await store.save("actor", local, content, signal, advances[0])).toEqual({
      fidelity: MEMORY,
      uri: "",
    });
    expect(await store.listLocal()).toEqual([local.uuid]);
    const uri = await store.upload("actor", local, signal, advances[1]);
    expect(fileURLToPath(uri)).toBe(at(`store/streams/actor/1-${local.uuid}`));
    await store.removeLocal(local.uuid);
    expect(await store.upload("actor", local, signal)).toBe(uri);
    await store.restore("actor", { ...local, local: false }, { volumes: at("to") }, signal, advances[2]);
    expect(fs.readdirSync(at("to"))).toEqual(["file"]);
    for (const advanced of advances) expect(advanced.mock.calls.length).toBeGreaterThan(3);
  });
});

describe("a save fails, and leaves nothing in the store,", () => {
  test.for([
    [
      "for a directory that has been replaced by a link",
      "rmdir from; ln -s outside from",
      "replaced by a link",
    ],
    ["for a path too long to restore", `cd from; ${DEEP_TREE}`, "a path of over 4095 bytes"],
  ])("%s", async ([, script, message]) => {
    const { at, shell, save } = await setUp();
    shell("", script);
    await expect(save()).rejects.toThrow(message);
    expect(fs.readdirSync(at("store/streams"))).toEqual([]);
  });

  test("for a file that changes meanwhile", async () => {
    const { at, store, snapshot, content } = await setUp();
    fs.writeFileSync(at("from/file"), Buffer.alloc(8 * 2 ** 20));
    const saving = store.save("actor", snapshot, content, signal, () =>
      fs.appendFileSync(at("from/file"), "x"),
    );
    await expect(saving).rejects.toThrow("file changed as we read it");
    expect(fs.readdirSync(at("store/streams"))).toEqual([]);
  });

  test.runIf(canMount)("when the store is full", async () => {
    const { at, inOwnProcess } = await setUp();
    fs.writeFileSync(at("from/file"), randomBytes(8 * 2 ** 20));
    const work = `await save().finally(async () => console.log((await import("node:fs")).readdirSync("store/streams")))`;
    expect(inOwnProcess(work, "mount -t tmpfs -o size=1m none store")).toMatch(/^\[\]\nError ENOSPC/);
  });
});

test.for(["save", "restore"] as const)("an aborted %s rejects once its tar has ended", async (operation) => {
  const { at, store, snapshot, content, save } = await setUp();
  fs.writeFileSync(at("from/file"), randomBytes(8 * 2 ** 20));
  if (operation === "restore") await save();
  const children = () => fs.readFileSync(`/proc/thread-self/children`, "utf8").split(" ").filter(Boolean);
  const before = children();
  const abort = new AbortController();
  let during = before;
  const advanced = () => {
    if (!abort.signal.aborted) during = children();
    abort.abort(new Error("called off"));
  };
  await expect(
    operation === "save"
      ? store.save("actor", snapshot, content, abort.signal, advanced)
      : store.restore("actor", snapshot, { volumes: at("to") }, abort.signal, advanced),
  ).rejects.toThrow("called off");
  expect(during).toHaveLength(before.length + 1);
  expect(children()).toEqual(before);
});

describe("a restore", () => {
  test.for([
    ["a lost stream", "rm volumes.tar.br", "its volumes stream is missing"],
    ["a cut stream", "truncate -s 500 volumes.tar.br", "its volumes stream has 500 bytes instead of"],
    [
      "a changed start",
      "printf changed | dd of=volumes.tar.br conv=notrunc status=none",
      "does not match its checksum",
    ],
    [
      "a stream that ends at its first byte",
      "printf ';' | dd of=volumes.tar.br conv=notrunc status=none",
      "does not match its checksum",
    ],
    [
      "changed content",
      "printf changed | dd of=volumes.tar.br bs=1 seek=900000 conv=notrunc status=none",
      "does not match its checksum",
    ],
    ["a cut manifest", "truncate -s 99 manifest", "its manifest does not match its checksum"],
  ])("notices %s", async ([, script, message]) => {
    const { at, store, snapshot, shell, save, restore } = await setUp();
    fs.writeFileSync(at("from/file"), randomBytes(2 ** 21));
    await save();
    shell(`store/streams/actor/1-${snapshot.uuid}`, script);
    await expect(restore()).rejects.toMatchObject({ ...DAMAGED, message: expect.stringContaining(message) });
    expect(await store.search("actor", signal)).toEqual([]);
  });

  test("does not use a partial snapshot", async () => {
    const { save, restore } = await setUp();
    const directory = await save();
    fs.renameSync(directory, `${directory}.partial`);
    await expect(restore()).rejects.toMatchObject({ reason: "SnapshotMissing", workerFault: false });
  });

  const whole = archive(["a", "0"], ["b", "0"]);
  test.for<[string, Buffer, string]>([
    ["is not Brotli", Buffer.from("this is not compressed at all"), "cannot be unpacked"],
    ["is cut Brotli", brotliCompressSync(whole).subarray(0, -5), "unexpected end of file"],
    ["is not tar", brotliCompressSync(Buffer.alloc(2048, "text")), "does not look like a tar archive"],
    ["is empty", brotliCompressSync(""), "its volumes stream"],
    ["is cut between two files", brotliCompressSync(whole.subarray(0, 512)), "cut short"],
    ["is cut in a header", brotliCompressSync(whole.subarray(0, 700)), "its volumes stream"],
  ])("refuses a stream that has the right checksum and %s", async ([, stream, message]) => {
    const { plant, restore } = await setUp();
    await plant(stream);
    await expect(restore()).rejects.toMatchObject({ ...DAMAGED, message: expect.stringContaining(message) });
  });

  test.for<[string, (outside: string) => Buffer, string]>([
    ["an absolute name", (outside) => archive([`${outside}/new`, "0"]), "Removing leading `/'"],
    ["a name with ..", () => archive(["../outside/new", "0"]), "../"],
    [
      "a file below an absolute link",
      (outside) => archive(["link", "2", outside], ["link/new", "0"]),
      "link/new",
    ],
    [
      "a file below a relative link",
      () => archive(["link", "2", "../outside"], ["link/secret", "0"]),
      "link/secret",
    ],
    [
      "a directory below a link to a link",
      () => archive(["a", "2", ".."], ["b", "2", "a"], ["b/outside", "5"]),
      "b/outside",
    ],
    [
      "a file below a hard link to a link",
      () => archive(["a", "2", "../outside"], ["b", "1", "a"], ["b/new", "0"]),
      "b/new",
    ],
    ["an absolute hard link", (outside) => archive(["hard", "1", `${outside}/secret`]), "hard link"],
    ["a hard link with ..", () => archive(["hard", "1", "../outside/secret"]), "hard link"],
    [
      "a hard link through a link",
      (outside) => archive(["link", "2", outside], ["hard", "1", "link/secret"]),
      "link/secret",
    ],
    ["a link in place of its root", (outside) => archive([".", "2", outside], ["new", "0"]), "tar: .:"],
  ])("refuses %s, and touches nothing outside", async ([, craft, message]) => {
    const { at, list, plant, restore } = await setUp();
    await plant(brotliCompressSync(craft(at("outside"))));
    const before = list("outside");
    await expect(restore()).rejects.toMatchObject({ ...DAMAGED, message: expect.stringContaining(message) });
    expect(list("outside")).toBe(before);
  });

  test("replaces a link that a later file has the name of, and does not write through it", async () => {
    const { at, list, plant, restore } = await setUp();
    await plant(brotliCompressSync(archive(["name", "2", at("outside/secret")], ["name", "0"])));
    const before = list("outside");
    await restore();
    expect(list("outside")).toBe(before);
  });

  test.runIf(canMount && hasXattrTools).for([
    ["is full", "-t tmpfs -o size=1m", /No space left|Wrote only/],
    ["is read-only", "-t tmpfs -o ro", /EROFS/],
    ["has no extended attributes", "-t ramfs", /user\.a.*not supported/],
  ] as const)("blames the worker when its disk %s", async ([, options, message]) => {
    const { shell, save, inOwnProcess } = await setUp();
    shell("", "mkdir disk; head -c 4M /dev/zero > from/file; setfattr -n user.a -v 1 from/file");
    await save();
    const said = inOwnProcess(`await restore("disk/to")`, `mount ${options} none disk`);
    expect(said).toMatch(/^Error /);
    expect(said).toMatch(message);
  });
});

describe("a snapshot of format 1", () => {
  test("is found and restored", async () => {
    const { at, store, plantReleased } = await setUp();
    const directory = plantReleased();
    expect(await store.find("actor", released)).toEqual({ fidelity: MEMORY, uri: `file://${directory}` });
    await store.restore("actor", released, { volumes: at("to"), memory: at("memory") }, signal);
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
    const { uri } = await store.save("actor", newer, content, signal);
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

test("a tree deeper than the longest path is removed", async () => {
  const { at, shell } = await setUp();
  shell("from", DEEP_TREE);
  await removeTree(at("from"));
  expect(fs.existsSync(at("from"))).toBe(false);
});

test("a store does not open without GNU tar", async () => {
  const { at } = await setUp();
  vi.stubEnv("PATH", at("from"));
  onTestFinished(() => void vi.unstubAllEnvs());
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
