import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { packTree } from "../../src/guest/trees/pack.js";
import { unpackTree } from "../../src/guest/trees/unpack.js";
import { scratch } from "../agent/scratch.js";

const unpack = (bytes: Buffer, path: string) =>
  unpackTree(Readable.from([bytes]), { path, name: "copy", modeMask: 0o777 });
const entry = (type, name, more = {}) => ({ type, name: btoa(name), mode: 0o4755, ...more });
const link = (name, target) => entry("symlink", name, { target: btoa(target) });
const CLOSE = { type: "close" };
const inDirectory = (...records) => [entry("directory", ""), ...records, CLOSE];

test.for([
  [
    "a name that climbs",
    inDirectory(entry("directory", ".."), entry("file", "secret"), CLOSE, CLOSE),
    "malformed",
  ],
  ["a name with a slash", inDirectory(entry("file", "../secret"), CLOSE), "malformed"],
  [
    "a directory through a link",
    inDirectory(link("l", ".."), entry("directory", "l"), entry("file", "secret"), CLOSE, CLOSE),
    "not a directory",
  ],
  ["a link at the top", [link("", "secret")], "malformed"],
  [
    "a hard link to a link",
    inDirectory(
      entry("file", "f", { id: 1 }),
      CLOSE,
      link("f", "../secret"),
      entry("hardlink", "h", { id: 1 }),
    ),
    "malformed",
  ],
  ["a record with no end", [{ type: "x".repeat(20_000) }], "over the limit"],
  ["a file through a link", inDirectory(link("l", "../secret"), entry("file", "l"), CLOSE), undefined],
  ["a name for the top", [entry("file", "secret"), CLOSE], undefined],
])("a sender changes nothing outside the copy with %s", async ([, records, refusal]) => {
  const directory = scratch();
  fs.writeFileSync(join(directory, "secret"), "kept");
  const lines = [...records, { type: "end" }].map((record) => `${JSON.stringify(record)}\n`);
  const copy = unpack(Buffer.from(lines.join("")), directory);
  if (refusal) await expect(copy).rejects.toThrow(refusal);
  else expect(await copy.then(() => fs.statSync(join(directory, "copy")).mode & 0o7777)).toBe(0o755);
  expect(fs.readdirSync(directory).filter((name) => name !== "copy")).toEqual(["secret"]);
  expect(fs.readFileSync(join(directory, "secret"), "utf8")).toBe("kept");
});

test("a copy that is cut at any byte fails, and leaves the old file or the new one", async () => {
  const [from, to] = [scratch(), scratch()];
  fs.writeFileSync(join(from, "f"), "new");
  fs.writeFileSync(join(to, "copy"), "old");
  const whole = await buffer(packTree(join(from, "f")));
  for (let length = 0; length < whole.length; length++) {
    await expect(unpack(whole.subarray(0, length), to)).rejects.toThrow("cut short");
    expect(fs.readdirSync(to)).toEqual(["copy"]);
    expect(["old", "new"]).toContain(fs.readFileSync(join(to, "copy"), "utf8"));
  }
});

test("a named pipe is left out, and the copy says so", async () => {
  const [from, to] = [scratch(), scratch()];
  execFileSync("sh", ["-c", "mkfifo a; echo >b"], { cwd: from });
  await expect(unpack(await buffer(packTree(from)), to)).rejects.toThrow(`'${from}/a' had to be left out`);
  expect(fs.readdirSync(join(to, "copy"))).toEqual(["b"]);
});
