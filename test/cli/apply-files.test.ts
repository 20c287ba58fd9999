import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { ATESPACE, directoryWith, QUOTA, WORKER } from "./apply-support.js";
import { printed, test } from "./run-cli.js";

test("a directory is read with those below it, but for hidden and other files", async ({ cli }) => {
  const directory = directoryWith({
    "a.yml": QUOTA,
    "z/b.JSON": '{"kind": "Atespace", "metadata": {"name": "team"}}',
    ".github/ci.yaml": "on: push",
    "notes/README.md": "# Notes",
  });
  expect(await cli(["apply", "-f", directory])).toEqual(
    printed("atespace team created", "quota team created"),
  );
  expect(await cli(["apply", "-f", join(directory, "notes")])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("holds no .yaml"),
  });
});

test("a link to a directory is followed once, even if it leads back up", async ({ cli }) => {
  const directory = directoryWith({ "a.yaml": ATESPACE, ".shared/b.yaml": QUOTA });
  symlinkSync(".shared", join(directory, "linked"));
  symlinkSync(".", join(directory, "self"));
  expect(await cli(["apply", "-f", directory])).toEqual(
    printed("atespace team created", "quota team created"),
  );
});

test("create takes a document that states its own kind, and no other", async ({ cli }) => {
  expect(await cli("create worker -f -", WORKER)).toEqual(printed("worker w created"));
  expect(await cli("create worker -f -", ATESPACE)).toMatchObject({ code: 1, stdout: "" });
});
