import { Sandbox } from "e2b-2.45";
import { expect, test } from "vitest";
import { count, failure, killAfterTest, output, startCounter } from "./support.js";

test("version 2.45 works through its own paths and defaults", async () => {
  const metadata = { version: "2.45" };
  const sandbox = killAfterTest(await Sandbox.create({ metadata, envs: { A: "1" } }));
  await sandbox.files.write("note", "old");
  expect(await output(sandbox, "echo $A $(cat note) $(wget -qO- http://web.test/)")).toBe(
    "1 old hello from web.test",
  );
  await startCounter(sandbox);
  expect([await count(sandbox), await sandbox.pause()]).toEqual([1, true]);
  expect(await Sandbox.list({ query: { metadata } }).nextItems()).toMatchObject([{ state: "paused" }]);
  const [fork] = ((await sandbox.fork()) as Sandbox[]).map(killAfterTest);
  expect([await count(fork), await count(await Sandbox.connect(sandbox.sandboxId))]).toEqual([2, 2]);
  expect(await failure(Sandbox.create({ secure: false }))).toContain("every sandbox has an access token");
});
