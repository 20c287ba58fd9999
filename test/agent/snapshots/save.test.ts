import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { fileURLToPath } from "node:url";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { removeTree } from "../../../src/agent/host/files.js";
import { canMount, hasXattrTools, isRoot, MEMORY, setUp, signal } from "./support.js";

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
    expect(await store.save("actor", local, content, { signal, advanced: advances[0] })).toEqual({
      fidelity: MEMORY,
      uri: "",
    });
    expect(await store.listLocal()).toEqual([local.uuid]);
    const uri = await store.upload("actor", local, signal, advances[1]);
    expect(fileURLToPath(uri)).toBe(at(`store/streams/actor/1-${local.uuid}`));
    await store.removeLocal(local.uuid);
    expect(await store.upload("actor", local, signal)).toBe(uri);
    await store.restore(
      "actor",
      { ...local, local: false },
      { volumes: at("to") },
      { signal, advanced: advances[2] },
    );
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
    const advanced = () => fs.appendFileSync(at("from/file"), "x");
    const saving = store.save("actor", snapshot, content, { signal, advanced });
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
      ? store.save("actor", snapshot, content, { signal: abort.signal, advanced })
      : store.restore("actor", snapshot, { volumes: at("to") }, { signal: abort.signal, advanced }),
  ).rejects.toThrow("called off");
  expect(during).toHaveLength(before.length + 1);
  expect(children()).toEqual(before);
});

test("a tree deeper than the longest path is removed", async () => {
  const { at, shell } = await setUp();
  shell("from", DEEP_TREE);
  await removeTree(at("from"));
  expect(fs.existsSync(at("from"))).toBe(false);
});
