import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { toNewFile } from "../../src/cli/new-file.js";
import { MIGRATIONS } from "../../src/store/migrations.js";
import { anotherDatabase, contentsOf } from "../support/stored.js";
import { printed, runCli, test } from "./run-cli.js";

const store = (...args) => runCli(["store", ...args]);
const beside = (db, name) => join(dirname(db), name);
const failure = (text) => ({ code: 1, stdout: "", stderr: expect.stringContaining(text) });

test("migrate creates a database, and then finds nothing to do", async ({ database: { location } }) => {
  expect(await store("migrate", "--db", location)).toEqual(
    printed(`${location} created at format version ${MIGRATIONS.length}`),
  );
  expect(await store("migrate", "--db", location)).toEqual(printed(`${location} is up to date`));
});

test("a backup is a private file that restores, and never replaces another", async ({ berth, database }) => {
  await berth.registeredWorker("w1");
  const copy = await anotherDatabase();
  const file = beside(copy, "monday.backup");
  const sound = { code: 0, stdout: "", stderr: expect.stringMatching(/1 worker.*the ledger is sound/) };
  expect(await store("backup", file, "--db", database.location)).toEqual(sound);
  expect(readdirSync(dirname(file))).toEqual(["monday.backup"]);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(await store("restore", file, "--db", copy)).toEqual(sound);
  expect((await contentsOf(copy)).tables).toEqual((await contentsOf(database.location)).tables);

  const before = readFileSync(file);
  await berth.worker("w2");
  expect(await store("backup", file, "--db", database.location)).toEqual(failure("exists already"));
  expect(readFileSync(file)).toEqual(before);
  expect(await store("restore", file, "--db", copy)).toEqual(failure("holds data already"));
});

test("a slow restore counts its first row in the singular", async ({ berth, database }) => {
  await berth.worker("w1");
  const copy = await anotherDatabase();
  const file = beside(copy, "monday.backup");
  await store("backup", file, "--db", database.location);
  await berth.stop();
  let now = performance.now();
  const clock = vi.spyOn(performance, "now").mockImplementation(() => (now += 2000));
  onTestFinished(() => clock.mockRestore());
  expect((await store("restore", file, "--db", copy)).stderr).toContain("restored 1 row so far\n");
});

test("--server is refused, rather than taken for the database", async ({ berth, database: { location } }) => {
  const file = beside(location, "monday.backup");
  expect(await store("backup", file, "--db", location, "--server", berth.grpcAddress)).toEqual({
    ...failure("calls no server"),
    code: 2,
  });
  expect(existsSync(file)).toBe(false);
  expect((await store("backup", "--help")).stdout).not.toContain("--server");
});

test("a mistaken path is named, and nothing is created", async ({ database: { location } }) => {
  const notes = beside(location, "notes");
  writeFileSync(notes, "not a backup");
  const absent = beside(location, "absent");
  expect(await store("backup", absent, "--db", location)).toEqual(failure(location));
  expect(await store("restore", absent, "--db", location)).toEqual(failure(absent));
  expect(await store("restore", notes, "--db", location)).toEqual(failure("not a Berth backup"));
  expect(readdirSync(dirname(location))).toEqual(["notes"]);
});

test.for([
  ["store", "restore", "postgres://berth:S3CRET@127.0.0.1:1/a"],
  ["serve", "--database=postgres://berth:S3CRET@127.0.0.1:1/a"],
  ["get", "workers", "--server", "postgres://127.0.0.1:1/a?password=S3CRET"],
  ["store", "migrate", "--db", "berth:S3CRET@127.0.0.1:1"],
])("a URL in the wrong place is refused without its password: %s %s %s", async (args) => {
  const { code, stdout, stderr } = await runCli(args);
  expect(code).not.toBe(0);
  expect(stdout + stderr).not.toContain("S3CRET");
});

test("a file that appears while a backup is being written is kept", async ({ database: { location } }) => {
  const file = beside(location, "race.backup");
  await expect(toNewFile(file, async () => writeFileSync(file, "precious"))).rejects.toThrow(
    "exists already",
  );
  expect(readFileSync(file, "utf8")).toBe("precious");
  expect(readdirSync(dirname(file))).toEqual(["race.backup"]);
});
