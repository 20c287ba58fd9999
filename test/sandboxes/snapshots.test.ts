import { appendFileSync, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { SnapshotFidelity } from "../../src/index.js";
import { messageOf } from "../support/capacity.js";
import { hostOf, ref, stateOf } from "../support/driver.js";
import { CLASSES, pathWithRunsc, test } from "./support.js";

test("a count that is only in memory goes on on another worker, with the image that it had", async ({
  berth,
  host,
}) => {
  await Promise.all([host.agent("w1", "gvisor"), host.agent("w2", "gvisor")]);
  const first = hostOf(await host.running("a", "gvisor"));
  expect([await host.count("a"), await host.count("a")]).toEqual([1, 2]);
  await host.inside("a", "echo kept >/var/data/note");
  const { status, metadata } = await berth.suspend("a");
  expect(status!.snapshots).toMatchObject([{ fidelity: SnapshotFidelity.MEMORY }]);
  await host.expectNothingLeft();

  host.buildImage("counter", { edition: "2" });
  await berth.control.drainWorker({ worker: { name: first } });
  expect(hostOf(await berth.resume("a"))).toBe(first === "w1" ? "w2" : "w1");
  expect(await host.count("a")).toBe(3);
  expect(await host.inside("a", "cat /var/data/note /www/ready")).toBe("kept\n1");

  await berth.pause("a");
  await berth.resume("a");
  expect(await host.count("a")).toBe(4);
  await berth.suspend("a");
  await expect
    .poll(() => host.list("snapshots/streams", metadata!.uid))
    .toEqual([expect.not.stringMatching(/^1-/)]);
  await host.expectNothingLeft();
});

test("memory is not restored under another version, but a cold start has the volumes", async ({
  berth,
  host,
}) => {
  await host.agent("w1", "gvisor");
  await host.running("a", "gvisor");
  await host.count("a");
  await host.inside("a", "echo kept >/var/data/note");
  await berth.suspend("a");
  await berth.control.drainWorker({ worker: { name: "w1" } });
  await host.agent(
    "w2",
    "gvisor",
    pathWithRunsc(host.path("bin"), "--version) echo runsc version other; exit"),
  );

  await expect(berth.resume("a")).rejects.toThrow(/runtime|restore/);
  expect(stateOf(await berth.getActor("a"))).toBe("SUSPENDED");
  await berth.control.resumeActor({ actor: ref("a"), allowColdStart: true });
  expect([await host.count("a"), await host.inside("a", "cat /var/data/note")]).toEqual([1, "kept"]);
});

test.for(CLASSES)(
  "under %s, a store that has gone leaves the actor running",
  async (driver, { berth, host }) => {
    await host.agent("w", driver);
    await host.running("a", driver);
    expect(await host.count("a")).toBe(1);
    renameSync(host.path("snapshots"), host.path("away"));
    // Under gVisor, the second save is of a sandbox that was restored.
    for (const count of [2, 3]) {
      await expect(berth.suspend("a")).rejects.toThrow("is it mounted?");
      expect([stateOf(await berth.getActor("a")), await host.count("a")]).toEqual(["RUNNING", count]);
    }
    renameSync(host.path("away"), host.path("snapshots"));
    await berth.suspend("a");
    await host.expectNothingLeft();
  },
);

test("a checkpoint that ends the sandbox saves its volumes, or else is a crash", async ({ berth, host }) => {
  const holdDeletedFile =
    "(exec 5>/var/data/t; rm /var/data/t; exec sleep 1000) >/dev/null 2>&1 </dev/null &";
  const spoil = async () => {
    await host.inside("a", holdDeletedFile);
    await expect.poll(() => host.inside("a", "ps")).toMatch(/\w +sleep 1000/);
  };
  await host.agent("w", "gvisor");
  await host.running("a", "gvisor");
  await host.inside("a", "echo kept >/var/data/note");
  await spoil();
  expect((await berth.suspend("a")).status!.snapshots).toMatchObject([
    { fidelity: SnapshotFidelity.VOLUMES },
  ]);
  expect(messageOf(await berth.getActor("a"), "StateLost")).toMatch(/afresh: [^{]*deleted/);
  await berth.resume("a");
  expect(await host.inside("a", "cat /var/data/note")).toBe("kept");

  await spoil();
  renameSync(host.path("snapshots"), host.path("away"));
  await expect(berth.suspend("a")).rejects.toThrow();
  expect(await host.crashOf("a")).toMatch(/^SandboxLost: .*is it mounted/);
  await host.expectNothingLeft();
  renameSync(host.path("away"), host.path("snapshots"));
  expect(await host.run("recover actor a")).toContain("as the crash left them");
});

test.for(["ImagePullFailed", "RestoreFailed"])(
  "a start from memory that ends in %s says how to start without it",
  async (reason, { berth, host }) => {
    await host.agent("w1", "gvisor");
    await host.running("a", "gvisor");
    await berth.suspend("a");
    await berth.control.drainWorker({ worker: { name: "w1" } });
    if (reason === "ImagePullFailed") rmSync(join(host.images, "counter"), { recursive: true });
    await host.agent("w2", "gvisor", pathWithRunsc(host.path("bin"), '*" restore "*) seq 1000; exit 1'));
    await expect(berth.resume("a")).rejects.toThrow();
    expect(await host.crashOf("a")).toMatch(new RegExp(`^${reason}: .*berth recover --without-memory`));
  },
);

test("a checkpoint that never began leaves the actor running", async ({ berth, host }) => {
  await host.agent("w", "gvisor", pathWithRunsc(host.path("bin"), '*" checkpoint "*) echo busy >&2; exit 1'));
  await host.running("a", "gvisor");
  expect(await host.count("a")).toBe(1);
  await expect(berth.suspend("a")).rejects.toThrow("busy");
  expect([stateOf(await berth.getActor("a")), await host.count("a")]).toEqual(["RUNNING", 2]);
});

test("gVisor saves volumes alone if asked, links stay links, and damage is found", async ({
  berth,
  host,
}) => {
  await host.agent("w", "gvisor");
  mkdirSync(host.path("outside"));
  await host.running("a", "gvisor", {}, { snapshotConfig: { preferredFidelity: SnapshotFidelity.VOLUMES } });
  await host.inside("a", `echo kept >/var/data/note; ln -s '${host.path("outside")}' /var/data/out`);
  expect((await berth.suspend("a")).status!.snapshots).toMatchObject([
    { fidelity: SnapshotFidelity.VOLUMES },
  ]);
  await berth.resume("a");
  expect(await host.inside("a", "cat /var/data/note; touch /var/data/out/x")).toMatch(
    /^kept\n.*No such file/,
  );
  expect(host.list("outside")).toEqual([]);

  const actor = host.path("snapshots/streams", (await berth.suspend("a")).metadata!.uid);
  await expect.poll(() => readdirSync(actor)).toHaveLength(1);
  appendFileSync(join(actor, readdirSync(actor)[0]!, "volumes.tar.br"), "x");
  await expect(berth.resume("a")).rejects.toThrow();
  expect(await host.crashOf("a")).toMatch(/^SnapshotDamaged: .*volumes stream/);
  await host.expectNothingLeft();
  expect(readdirSync(actor)).toHaveLength(1);
});
