import { execFileSync } from "node:child_process";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { ProcessDriver } from "../../src/agent/drivers/process/process-driver.js";
import { bytesOfTrees } from "../../src/agent/usage/disk-bytes.js";
import { DiskMeter } from "../../src/agent/usage/disk-meter.js";
import { conditionsOf, ref } from "../support/driver.js";
import { outcome } from "../support/refusals.js";
import { scratch } from "./scratch.js";
import { COUNTER, type Host, test } from "./support.js";

const MIB = 2 ** 20;
const script = (text: string) => ({ command: ["sh", "-c", `cd "$BERTH_VOLUME_DATA"; ${text}`] });
const WITH_PATH = { env: [{ name: "PATH", value: process.env.PATH }] };
/** Waits for the file `fill`, removes it, and then adds a mebibyte at a time. */
const FILLER = `until rm fill; do sleep 0.05; done 2>/dev/null
  perl -e 'for (1 .. 200) { print 0 x 2 ** 20; select(undef, undef, undef, 0.02) } sleep 600' >>big`;

function volumeOf(host: Host) {
  const [id] = host.list("w", "sandboxes");
  return join(host.directory, "w", "sandboxes", id!, "volumes", "data");
}

async function usageOf({ berth }: Host, name: string) {
  const { actors } = await berth.client.usage.measureActors({ atespace: "default", names: [name] });
  return actors[0]!.use!;
}

test("an agent measures each actor's own processes and files", async ({ berth, host }) => {
  await host.agent("w");
  await host.actor("node", COUNTER);
  await host.actor("busy", {
    ...script("head -c 5242880 /dev/zero >big; (while :; do :; done) & wait"),
    ...WITH_PATH,
  });
  await Promise.all([berth.resume("node"), berth.resume("busy")]);
  let busy, node;
  await expect
    .poll(async () => {
      [busy, node] = await Promise.all([usageOf(host, "busy"), usageOf(host, "node")]);
      return [Math.round(busy.diskBytes / MIB), busy.cpuCores > node.cpuCores];
    })
    .toEqual([5, true]);
  expect(busy.cpuCores).toBeLessThan(1.5);
  expect([busy.memoryBytes < 20 * MIB, node.memoryBytes > 20 * MIB, node.diskBytes < MIB]).toEqual([
    true,
    true,
    true,
  ]);
});

test("a hole takes no disk, a hard link counts once, and a symbolic link is not followed", async () => {
  const directory = scratch();
  const make = `mkdir tree; head -c 3145728 /dev/zero | tee outside >tree/file
    cd tree; ln file again; truncate -s 1G hole; ln -s .. up; mkdir "$(printf '9\\ttotal\\n')"`;
  execFileSync("sh", ["-ec", make], { cwd: directory });
  const trees = ["tree", "absent"].map((name) => join(directory, name));
  expect(Math.round((await bytesOfTrees(trees, new AbortController().signal)) / MIB)).toBe(3);
});

test("callers share one count, and a slow count leaves them the one before", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const count = vi.fn().mockResolvedValueOnce(7);
  count.mockImplementation((signal) => new Promise((_, reject) => (signal.onabort = reject)));
  const meter = new DiskMeter(count);
  expect(await Promise.all([meter.recentBytes(), meter.recentBytes()])).toEqual([7, 7]);
  expect([await meter.recentBytes(), count.mock.calls.length]).toEqual([7, 1]);
  await vi.advanceTimersByTimeAsync(2000);
  const late = meter.recentBytes();
  await vi.advanceTimersByTimeAsync(5000);
  expect([await late, count.mock.calls.length]).toEqual([7, 2]);
  meter.close();
});

test("past its disk limit an actor stops, and is recovered with room to clean up", async ({
  berth,
  host,
}) => {
  await host.agent("w");
  await host.actor("a", { ...script(FILLER), ...WITH_PATH }, { diskLimit: "4Mi" });
  const takenAtCrash = async () => {
    execFileSync("touch", [join(volumeOf(host), "fill")]);
    const { reason, message } = await host.crashOf("a");
    expect([reason, message]).toEqual(["DiskLimitExceeded", expect.stringContaining("disk limit is 4Mi")]);
    await berth.client.recovery.recoverActor({ actor: ref("a") });
    await berth.resume("a");
    return Number(/take (\d+)Mi/.exec(message)![1]);
  };
  await berth.resume("a");
  const first = await takenAtCrash();
  expect(readdirSync(volumeOf(host))).toEqual(["big"]);
  expect((await usageOf(host, "a")).diskBytes).toBeGreaterThan(4 * MIB);

  // It is not stopped for the files that it came back with, but it is for adding to them.
  expect(await takenAtCrash()).toBeGreaterThanOrEqual(first + 16);
  rmSync(join(volumeOf(host), "big"));
  await expect.poll(async () => (await usageOf(host, "a")).diskBytes).toBeLessThan(MIB);
});

test("a worker that is low on disk takes no new actors until it has room to spare", async ({
  berth,
  host,
}) => {
  let freeMebibytes = 99;
  const asked = vi.fn(async () => ({ freeBytes: freeMebibytes * MIB, totalBytes: 2000 * MIB }));
  const open = ProcessDriver.open.bind(ProcessDriver);
  const opened = vi
    .spyOn(ProcessDriver, "open")
    .mockImplementation(async (options) => Object.assign(await open(options), { diskSpace: asked }));
  onTestFinished(() => opened.mockRestore());
  const isLow = async () => "LowOnDisk" in conditionsOf(await berth.getWorker("w"));
  const agent = await host.agent("w");
  await host.actor("a", COUNTER);
  await expect.poll(isLow).toBe(true);
  expect(agent.log()).toContain("fell to 99Mi, and it takes no new actors until 125Mi is free");

  freeMebibytes = 124;
  const checks = asked.mock.calls.length;
  await expect.poll(() => asked.mock.calls.length).toBeGreaterThan(checks);
  expect(await outcome(berth.resume("a"))).toBe("NO_MATCHING_WORKER");
  freeMebibytes = 125;
  await expect.poll(isLow).toBe(false);
  await berth.resume("a");
});

test("--min-free-disk is compared with the real disk", async ({ host }) => {
  const agent = host.spawnAgent("w", { BERTH_CREATE: "1", BERTH_MIN_FREE_DISK: "1Pi" });
  await expect.poll(agent.output).toMatch(/low on disk: its free disk fell to [1-9]\d+Mi/);
});
