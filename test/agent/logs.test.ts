import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { expect, onTestFinished } from "vitest";
import { reasonOf } from "../../src/index.js";
import { runCli, startCli } from "../cli/run-cli.js";
import { Berth } from "../support/berth.js";
import { ref } from "../support/driver.js";
import { test, WORKLOAD } from "./support.js";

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

test("output comes through the agent's port, and through the server if that cannot be reached", async ({
  berth,
  host,
}) => {
  const agent = await host.agent("w1");
  await host.actor("a", shell("echo hello; exec /bin/sleep 600"));
  await berth.resume("a");
  await berth.withoutWrites(() => expect.poll(async () => (await logs(berth)).stdout).toBe("hello\n"));

  await berth.suspend("a");
  await agent.stop();
  const hangsUp = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  onTestFinished(() => void hangsUp.close());
  await once(hangsUp, "listening");
  await host.agent("w1", "registered", {
    accessAdvertise: `127.0.0.1:${(hangsUp.address() as AddressInfo).port}`,
  });
  await berth.resume("a");
  await expect.poll(async () => (await logs(berth)).stdout).toBe("hello\n");
});

test("following wakes an actor, and goes on as text until its run ends", async ({ berth, host }) => {
  await Promise.all([host.agent("w1"), host.actor("a", WORKLOAD)]);
  const follow = (flags = "") => startCli(`logs actor a -f --server ${berth.grpcAddress} ${flags}`);
  const first = follow();
  const { address } = (await berth.actorIn("a", "RUNNING")).status!.workerAssignment!;
  const print = (text) => fetch(`http://${address}/print?${new URLSearchParams({ text })}`);
  await print("one\ntwo\n");
  await first.shows("two\n");
  const second = follow("--tail 1");
  await second.shows("two\n");
  await print("three\nfour \u001b[2J\nunfinished");
  await Promise.all([first, second].map((each) => each.shows("four")));
  expect(await first.leave()).toMatchObject({ code: 0, stdout: expect.stringMatching(/^one\ntwo\nthree\n/) });
  await berth.suspend("a");
  expect(await second.done).toEqual({
    code: 0,
    stdout: "two\nthree\nfour \\u001b[2J\nunfinished\n",
    stderr: "the run of actor a has ended\n",
  });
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
