import { randomUUID } from "node:crypto";
import { readFileSync, renameSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { SalvageState } from "../../src/index.js";
import { anotherDatabase, backupOf, restoreInto } from "../support/stored.js";
import { COUNTER, test } from "./support.js";

/** The counter keeps its count in its volume, and has reached 2 with 1 in its snapshot. */
async function counting({ berth, host }) {
  await host.actor("a", COUNTER);
  await berth.resume("a");
  await host.count("a");
  await berth.suspend("a");
  await berth.resume("a");
  expect(await host.count("a")).toBe(2);
}

async function expectRecoveryByNextAgent({ berth, host }) {
  await host.agent("w");
  await host.crashOf("a");
  expect(await host.run("recover actor a")).toMatch(
    /^0 .*actor a recovered with its files as the crash left them/s,
  );
  await berth.resume("a");
  expect([await host.count("a"), host.list("w", "ended")]).toEqual([3, []]);
}

test("after its agent is stopped, an actor's files can be had back", async ({ berth, host }) => {
  const agent = await host.agent("w");
  await counting({ berth, host });
  await agent.stop();
  expect(await host.run("recover actor a")).toMatch(
    /^1 .*on worker w, whose agent is away.*Use --allow-older/,
  );
  await expectRecoveryByNextAgent({ berth, host });
});

test("after its agent is killed, an actor's files can be had back", async ({ berth, host }) => {
  const agent = host.spawnAgent("w");
  await expect.poll(agent.output).toContain("registered");
  await counting({ berth, host });
  await agent.kill("SIGKILL");
  await expectRecoveryByNextAgent({ berth, host });
});

test("a salvage that fails leaves the files where it says, and a recovery tries again", async ({
  berth,
  host,
}) => {
  await host.agent("w");
  const word = randomUUID();
  renameSync(host.snapshots, `${host.snapshots}-away`);
  await host.actor("a", { command: ["/bin/sh", "-c", `echo ${word} >$BERTH_VOLUME_DATA/note`] });
  await berth.resume("a");
  await expect.poll(async () => (await host.status("a")).crash?.salvage?.state).toBe(SalvageState.FAILED);
  const [, place] = /Files: +not saved: the files stay in (\S+): .*is it mounted/.exec(
    await host.run("describe actor a"),
  )!;
  expect(readFileSync(join(place, "data/note"), "utf8")).toContain(word);

  renameSync(`${host.snapshots}-away`, host.snapshots);
  expect(await host.run("recover actor a")).toContain("as the crash left them");
  expect(host.list("w", "ended")).toEqual([]);
});

test("the files of a deleted worker are saved once it is created again", async ({ berth, host }) => {
  const agent = await host.agent("w");
  await counting({ berth, host });
  await agent.stop();
  await berth.control.deleteWorker({ worker: { name: "w" } });
  const { sandboxId } = (await host.status("a")).crash!;
  expect(host.list("w", "ended", sandboxId, "volumes")).toEqual(["data"]);
  expect(await host.run("recover actor a")).toMatch(/^1 .*worker w was deleted.*Use --allow-older/);

  await host.agent("w");
  expect(await host.run("recover actor a")).toContain("as the crash left them");
  await berth.resume("a");
  expect([await host.count("a"), host.list("w", "ended")]).toEqual([3, []]);
});

test("a snapshot that a restored backup does not know is adopted, and the files of an unknown run stay", async ({
  berth,
  host,
  database,
}) => {
  const agent = await host.agent("w");
  await counting({ berth, host });
  const { metadata } = await berth.suspend("a");
  const backup = await backupOf(database.location);
  await berth.resume("a");
  await host.count("a");
  await berth.suspend("a");
  await expect.poll(() => host.list("snapshots/streams", metadata!.uid)).toHaveLength(1);
  const { sandboxId } = (await berth.resume("a")).status!.workerAssignment!;

  const db = await anotherDatabase();
  await restoreInto(db, backup);
  await berth.restartInPlace({ db });
  await expect.poll(agent.log).toMatch(new RegExp(`sandbox ${sandboxId}; they stay in .*/w/ended`));
  await expect(berth.resume("a")).rejects.toThrow("SnapshotMissing");
  expect(await host.run("recover actor a")).toMatch(/^0 .*actor a recovered on a snapshot that was found/s);
  await berth.resume("a");
  expect([await host.count("a"), host.list("w", "ended", sandboxId, "volumes")]).toEqual([4, ["data"]]);
  await berth.restartInPlace({ db: database.location });
});

test("an actor with a damaged snapshot can start without it", async ({ berth, host }) => {
  await host.agent("w");
  await counting({ berth, host });
  const { snapshots, conditions } = (await berth.suspend("a")).status!;
  expect(conditions).toContainEqual(expect.objectContaining({ type: "StateLost", reason: "Unsupported" }));
  const directory = fileURLToPath(snapshots[0].durableSnapshot!.object!.snapshotUri);
  await expect.poll(() => host.list(join(directory, "..").slice(host.directory.length))).toHaveLength(1);
  truncateSync(join(directory, "volumes.tar.br"), 20);
  await expect(berth.resume("a")).rejects.toThrow("SnapshotDamaged");
  expect(await host.run("recover actor a")).toMatch(/^1 .*no whole snapshot.*Use --empty/);
  expect(await host.run("recover actor a --empty")).toMatch(/^0 .*empty volumes/);
  await berth.resume("a");
  expect(await host.count("a")).toBe(1);
});

test("a revert and a delete leave no files on the worker", async ({ berth, host }) => {
  await host.agent("w");
  await counting({ berth, host });
  await berth.revert("a");
  await berth.resume("a");
  expect(await host.count("a")).toBe(2);
  await berth.deleteActor("a", { anyState: true });
  expect([host.list("w", "ended"), host.list("w", "sandboxes")]).toEqual([[], []]);
});
