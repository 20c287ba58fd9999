import { execFile, spawn } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished } from "vitest";
import { bootId, processRow } from "../../src/agent/host/process-table.js";
import { ref } from "../support/driver.js";
import { isAlive, ROOT, test } from "./support.js";

/** Writes its own pid, and those of a child, an orphan with no environment, and a daemon, to the file $0. */
const FAMILY = `
  sleep 600 & echo $! >> "$0"
  (env -i sleep 600 & echo $! >> "$0")
  (setsid sleep 600 & echo $! >> "$0")
  echo $$ >> "$0"; wait`;

async function familyIn(file: string) {
  const pids = () => (existsSync(file) ? readFileSync(file, "utf8").trim().split("\n").map(Number) : []);
  await expect.poll(() => pids().filter(isAlive)).toHaveLength(4);
  return pids();
}

test("no process outlives its actor, however the actor or the agent ends", async ({ berth, host }) => {
  // The new agent must be up before the worker counts as lost, also on a busy machine.
  await berth.restart({ workerGraceMs: 120_000 });
  const start = async (name: string) => {
    const file = join(host.directory, `${name}.pids`);
    await host.actor(name, { command: ["sh", "-c", FAMILY, file] });
    await berth.resume(name);
    return familyIn(file);
  };
  const killed = host.spawnAgent("w1");
  await expect.poll(killed.output).toContain("registered");

  const deleted = await start("deleted");
  await berth.control.deleteActor({ actor: ref("deleted"), anyState: true });
  expect(deleted.filter(isAlive)).toEqual([]);

  const exited = await start("exited");
  process.kill(exited[3], "SIGKILL");
  expect((await host.crashOf("exited")).reason).toBe("Exited");
  await expect.poll(() => exited.filter(isAlive)).toEqual([]);

  const abandoned = await start("abandoned");
  await killed.kill("SIGKILL");
  expect(abandoned.filter(isAlive)).toEqual(abandoned);
  const agent = host.spawnAgent("w1");
  expect((await host.crashOf("abandoned")).reason).toBe("SandboxLost");
  expect(abandoned.filter(isAlive)).toEqual([]);
  await expect.poll(() => berth.assignments("w1")).toEqual([]);

  const stopped = await start("stopped");
  expect(await agent.kill("SIGTERM")).toBe(0);
  expect(stopped.filter(isAlive)).toEqual([]);
  expect((await host.crashOf("stopped")).reason).toBe("AgentStopped");
  expect(host.list("w1", "sandboxes")).toEqual([]);
});

test("a stranger that has been given a dead workload's pid is left alone", async ({ host }) => {
  await (await host.agent("w1")).stop();
  const stranger = spawn("sleep", ["600"], { detached: true });
  onTestFinished(() => void stranger.kill());
  const { pid, startTicks } = processRow(stranger.pid!)!;
  const records = {
    earlier: `${bootId()} ${pid} ${startTicks - 1}\n`,
    rebooted: `other ${pid} ${startTicks}\n`,
  };
  for (const [name, record] of Object.entries(records)) {
    mkdirSync(join(host.directory, "w1", "sandboxes", name));
    writeFileSync(join(host.directory, "w1", "sandboxes", name, "leader"), record);
  }
  await host.agent("w1");
  expect(host.list("w1", "sandboxes")).toEqual([]);
  expect(isAlive(pid)).toBe(true);
});

test("a snapshot cut short by the agent's death never replaces the last good one", async ({
  berth,
  host,
}) => {
  // Once the file `hang` exists, this tar does not exit before the agent does, so a save stays under way.
  const tar = '#!/bin/sh\nPATH=${PATH#*:}\ntar "$@" || exit\n[ ! -e "${0%/*}/hang" ] || exec cat\n';
  writeFileSync(join(host.directory, "tar"), tar, { mode: 0o755 });
  const PATH = `${host.directory}:${process.env.PATH}`;
  const killed = host.spawnAgent("w1", { PATH, BERTH_CREATE: "0", BERTH_ACTORS: "3" });
  await expect.poll(killed.output).toContain("waiting for worker w1 to be created");
  await berth.worker("w1");
  await expect.poll(killed.output).toContain("registered");
  expect((await berth.getWorker("w1")).status!.capacity!.actors).toBe(3);

  expect(await host.run(`create template -f ${join(ROOT, "examples/counter.yaml")}`)).toMatch(/^0 /);
  const { uid } = (await berth.runningActor("c", { template: "counter" })).metadata!;
  await host.count("c");
  const good = (await berth.suspend("c")).status!.snapshots;
  await berth.resume("c");
  await host.count("c");

  writeFileSync(join(host.directory, "hang"), "");
  const suspend = berth.suspend("c").catch((error) => error);
  await expect.poll(() => host.list("snapshots/streams", uid).join()).toContain(".partial");
  await killed.kill("SIGKILL");

  await host.agent("w1");
  expect((await suspend).message).toContain("restarted before it had saved");
  expect((await host.status("c")).snapshots).toEqual(good);
  await berth.control.revertActor({ actor: ref("c") });
  await berth.resume("c");
  expect(await host.count("c")).toBe(2);
  await berth.suspend("c");
  await expect.poll(() => host.list("snapshots/streams", uid)).toEqual([expect.stringMatching(/^4-/)]);
});

test("the demo's steps work, and it leaves nothing behind", async ({ host }) => {
  const demo = host.spawn(["demo", "--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"]);
  await expect.poll(demo.output).toContain("Ctrl-C");
  const count = async (address: string) => (await fetch(`http://${address}/`)).text();
  expect(await count(/curl http:\/\/(\S+)\//.exec(demo.output())![1])).toBe("1\n");
  expect(await count(/fleet at http:\/\/(\S+)\//.exec(demo.output())![1])).toContain("<title>");

  const steps = demo
    .output()
    .match(/^ {2}(?!curl).*/gm)!
    .join("\n");
  const { stdout } = await promisify(execFile)("/bin/sh", ["-ec", steps], { env: { PATH: host.directory } });
  const address = stdout.match(/127\.0\.0\.1:\d+/g)!.at(-1)!;
  expect(await count(address)).toBe("2\n");

  expect(await demo.kill("SIGINT")).toBe(0);
  await expect(count(address)).rejects.toThrow();
  expect(host.list()).toEqual([]);
});
