import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { brotliCompressSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { canMount, DAMAGED, hasXattrTools, setUp, signal } from "./support.js";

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
