import { expect, onTestFinished } from "vitest";
import { reasonOf } from "../../src/index.js";
import { runCli } from "../cli/run-cli.js";
import { Berth } from "../support/berth.js";
import { ref } from "../support/driver.js";
import { test } from "./support.js";

const shell = (script) => ({ command: ["/bin/sh", "-c", script] });
const logs = (server, ...args) => runCli(["logs", "actor", "a", "--server", server.grpcAddress, ...args]);

test("any replica shows the end of a starting actor's output, bounded and as text", async ({
  berth,
  database,
  host,
}) => {
  const other = new Berth({ db: database.location });
  await other.restart();
  onTestFinished(() => other.stop());
  await host.agent("w1");
  const script = String.raw`/usr/bin/seq 30000; printf 'last \033[2J line\n'; exec /bin/sleep 600`;
  await host.actor("a", { ...shell(script), wakeupProbe: { httpGet: { port: 1 } } });
  await berth.control.resumeActor({ actor: ref("a"), noWait: true });

  await expect
    .poll(async () => (await logs(other, "--tail", "2")).stdout)
    .toBe("30000\nlast \\u001b[2J line\n");
  const sizeOf = async (maxBytes) =>
    (await other.client.logs.getActorLogs({ actor: ref("a"), maxBytes })).output.length;
  expect([await sizeOf(0), await sizeOf(10)]).toEqual([65_536, 10]);
});

test("a suspended actor has no output, and a crashed one shows its last", async ({ berth, host }) => {
  await host.agent("w1");
  await host.actor("a", shell("echo out of luck; exit 3"));
  expect(await logs(berth)).toMatchObject({ code: 1, stderr: expect.stringContaining("resume it first") });

  await berth.resume("a").catch(() => undefined);
  await berth.actorIn("a", "CRASHED");
  expect(await logs(berth)).toMatchObject({ code: 0, stdout: expect.stringContaining("out of luck") });
});

test("an actor that no agent started has no output to ask for", async ({ berth }) => {
  await Promise.all([berth.registeredWorker("w1"), berth.template()]);
  await berth.runningActor("a");
  expect(await berth.client.logs.getActorLogs({ actor: ref("a") }).catch(reasonOf)).toBe(
    "WORKER_DISCONNECTED",
  );
});

test("what a workload said as it failed stays out of the agent's log", async ({ berth, host }) => {
  const agent = await host.agent("w1");
  await host.actor("a", shell("echo hunter2; exit 1"));
  await berth.resume("a").catch(() => undefined);
  expect((await berth.actorIn("a", "CRASHED")).status.crash.message).toContain("hunter2");
  expect(agent.log()).toContain("is FAILED: Exited");
  expect(agent.log()).not.toContain("hunter2");
});
