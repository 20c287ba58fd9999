import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { truncateSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect } from "vitest";
import { resources } from "../support/driver.js";
import { addRealImage, NODE } from "./real-images.js";
import { CLASSES, test } from "./support.js";

async function recovered({ berth, host }, script: string) {
  expect(await host.run("recover actor a")).toMatch(/^0 .*as the crash left them/s);
  expect(host.list("w", "ended")).toEqual([]);
  await berth.resume("a");
  return host.inside("a", script);
}

test("after a child has used up the memory, the files can be had back", async ({ berth, host }) => {
  await host.agent("w", "gvisor");
  await host.running("a", "gvisor", {}, { resources: resources({ memory: "512Mi" }) });
  await host
    .inside("a", "echo kept >/var/data/note; dd if=/dev/zero of=/dev/null bs=900M count=1")
    .catch(() => undefined);
  expect(await host.crashOf("a")).toMatch(/^OutOfMemory/);
  expect(await recovered({ berth, host }, "cat /var/data/note")).toBe("kept");
});

test("a Node server's uncaught error and its worker stay with the crash", async ({ host }) => {
  addRealImage(host.images, "node");
  await host.agent("w", "gvisor");
  await host.running("a", "gvisor", NODE);
  await fetch(`http://${await host.address("a")}/throw`).catch(() => undefined);
  expect(await host.crashOf("a")).toMatch(/^Exited: .*status 1/);
  expect(await host.run("logs actor a")).toMatch(
    /log line 1 .*Error: the one line that matters\n( +at fail .*\n){10}/s,
  );
  expect(await host.run("describe actor a")).toMatch(/Crashed on: +w\n/);
});

test("memory that is damaged, or not wanted, is left out and the files are kept", async ({ berth, host }) => {
  const agent = await host.agent("w", "gvisor");
  await host.running("a", "gvisor");
  await host.inside("a", "echo kept >/var/data/note");
  expect(await host.count("a")).toBe(1);
  const [{ durableSnapshot }] = (await berth.suspend("a")).status!.snapshots;
  truncateSync(join(fileURLToPath(durableSnapshot!.object!.snapshotUri), "memory.tar.br"), 20);
  await expect(berth.resume("a")).rejects.toThrow("SnapshotDamaged");
  expect(await host.run("recover actor a")).toMatch(/^0 .*warning: .*is damaged/s);
  await berth.resume("a");
  expect([await host.count("a"), await host.inside("a", "cat /var/data/note")]).toEqual([1, "kept"]);

  await berth.suspend("a");
  await berth.resume("a");
  await agent.kill("SIGKILL");
  await berth.control.deleteWorker({ worker: { name: "w" } });
  await host.agent("other", "gvisor");
  expect(await host.run("recover actor a --allow-older --without-memory")).toMatch(
    /^0 .*leave the memory out/s,
  );
  await berth.resume("a");
  expect([await host.count("a"), await host.inside("a", "cat /var/data/note")]).toEqual([1, "kept"]);
});

describe("with a short grace period", () => {
  test.override({ config: { workerGraceMs: 3000 } });

  test.for(CLASSES)(
    "under %s, an agent that returns too late saves the files",
    async (driver, { berth, host }) => {
      const agent = await host.agent("w", driver);
      await host.running("a", driver);
      await host.inside("a", "echo kept >/var/data/note");
      await agent.kill("SIGKILL");
      expect(await host.crashOf("a")).toMatch(/^WorkerLost/);
      expect(await host.run("recover actor a")).toMatch(/^1 .*whose agent is away/s);
      const next = await host.agent("w", driver);
      await expect.poll(next.output).toContain("saved the volumes of actor default/a");
      expect(await host.run("logs actor a")).toContain("started with");
      expect(await recovered({ berth, host }, "cat /var/data/note")).toBe("kept");
    },
  );
});

test("80,000 files are suspended and come back", { timeout: 180_000 }, async ({ berth, host }) => {
  await host.agent("w", "runc");
  await host.running("a", "runc");
  const digest = "cd /var/data; ls | wc -l; ls | xargs cat | sha256sum";
  const volume = join((await host.sandboxOn("w")).directory, "volumes/data");
  execFileSync("split", ["-a4", "-b2048"], { cwd: volume, input: randomBytes(80_000 * 2048) });
  const before = await host.inside("a", digest);
  expect(before).toMatch(/^80000\n/);
  expect(await host.run("suspend actor a")).toMatch(/^0 /);
  expect(await host.run("resume actor a")).toMatch(/^0 /);
  expect(await host.inside("a", digest)).toBe(before);
  await berth.deleteActor("a", { anyState: true });
});
