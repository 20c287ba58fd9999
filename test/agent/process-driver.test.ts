import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { ActorState, SnapshotFidelity } from "../../src/index.js";
import { hostOf, ref } from "../support/driver.js";
import { COUNTER, test } from "./support.js";

const NEVER_READY = { httpGet: { port: 1 } };

test("the counter counts, is suspended, resumes on another worker and goes on", async ({ berth, host }) => {
  await Promise.all([host.agent("w1"), host.agent("w2"), host.actor("c", COUNTER)]);
  const first = hostOf(await berth.resume("c"))!;
  expect([await host.count("c"), await host.count("c")]).toEqual([1, 2]);
  const { address } = (await host.status("c")).workerAssignment!;

  const { status, metadata } = await berth.suspend("c");
  expect(status!.snapshots).toMatchObject([{ fidelity: SnapshotFidelity.VOLUMES, generation: 1 }]);
  await expect(fetch(`http://${address}/`)).rejects.toThrow();
  expect(host.list(first, "sandboxes")).toEqual([]);

  await berth.control.drainWorker({ worker: { name: first } });
  expect(hostOf(await berth.resume("c"))).toBe(first === "w1" ? "w2" : "w1");
  expect(await host.count("c")).toBe(3);

  await berth.suspend("c");
  await expect
    .poll(() => host.list("snapshots/streams", metadata!.uid))
    .toEqual([expect.stringMatching(/^2-/)]);
  await berth.control.deleteActor({ actor: ref("c") });
  await expect.poll(() => host.list("snapshots/streams")).toEqual([]);
});

test("a paused counter stays on its worker, until a suspend uploads it", async ({ berth, host }) => {
  const agent = await host.agent("w1");
  await host.actor("c", COUNTER);
  await berth.resume("c");
  await host.count("c");
  await berth.control.pauseActor({ actor: ref("c") });
  expect(host.list("w1", "paused")).toHaveLength(1);
  expect(host.list("snapshots")).toEqual(["store-id"]);

  await agent.stop();
  await Promise.all([host.agent("w1"), host.agent("w2")]);
  expect(hostOf(await berth.resume("c"))).toBe("w1");
  expect(await host.count("c")).toBe(2);
  await expect.poll(() => host.list("w1", "paused")).toEqual([]);

  await berth.control.pauseActor({ actor: ref("c") });
  await berth.suspend("c");
  await expect.poll(() => host.list("w1", "paused")).toEqual([]);
  await berth.control.drainWorker({ worker: { name: "w1" } });
  expect(hostOf(await berth.resume("c"))).toBe("w2");
  expect(await host.count("c")).toBe(3);
});

test("a paused actor that is deleted while its agent is away loses its files later", async ({
  berth,
  host,
}) => {
  const agent = await host.agent("w1");
  await host.actor("a", { command: ["sleep", "600"] });
  await berth.resume("a");
  await berth.suspend("a");
  await berth.resume("a");
  await berth.control.pauseActor({ actor: ref("a") });
  await agent.stop();
  await berth.control.deleteActor({ actor: ref("a") });
  // Sweeps that found no agent are handed out again at a pace that follows the grace period.
  await berth.restart({ workerGraceMs: 2000 });
  const files = () => [...host.list("w1", "paused"), ...host.list("snapshots/streams")];
  expect(files()).toHaveLength(2);

  await host.agent("w1");
  await expect.poll(files).toEqual([]);
});

test("a workload gets its words as written, and no variable of the agent's", async ({ berth, host }) => {
  await host.agent("w1");
  const script = "console.log(JSON.stringify([process.argv.slice(1), process.env])); process.exit(1)";
  await host.actor("a", {
    command: ["node", "-e", script],
    args: ["$HOME; *", ""],
    env: [{ name: "GREETING", value: "a b" }],
    wakeupProbe: NEVER_READY,
  });
  await expect(berth.resume("a")).rejects.toThrow();
  const { message } = await host.crashOf("a");
  expect(JSON.parse(message.slice(message.indexOf("[")))).toEqual([
    ["$HOME; *", ""],
    {
      GREETING: "a b",
      PORT: expect.stringMatching(/^\d+$/),
      BERTH_VOLUMES: expect.stringMatching(/\/volumes$/),
      BERTH_VOLUME_DATA: expect.stringMatching(/\/volumes\/data$/),
    },
  ]);
});

test("a start that cannot work crashes the actor with the cause, and leaves nothing", async ({
  berth,
  host,
}) => {
  await host.agent("w1");
  const sleep = { command: ["sleep", "600"] };
  const cases: [container: object, template: object, reason: string, message: RegExp][] = [
    [{ command: ["no-such-program"] }, {}, "CommandNotFound", /no-such-program: no such command/],
    [{ command: ["/no/such/program"] }, {}, "CommandNotFound", /program: no such file/],
    [{ command: [host.directory] }, {}, "SpawnFailed", /permission denied/],
    [{ command: ["sh", "-c", "echo oops >&2; exit 3"] }, {}, "Exited", /^sh exited with status 3; .*: oops$/],
    [{ command: ["sh", "-c", "kill -9 $$"] }, {}, "Exited", /killed by SIGKILL, with no output/],
    [
      {
        command: ["sh", "-c", "yes ééé | head -n 100000; echo last words; exit 7"],
        wakeupProbe: NEVER_READY,
      },
      {},
      "Exited",
      /^sh exited with status 7;.*ééé\nlast words$/s,
    ],
    [{ ...sleep, wakeupProbe: { ...NEVER_READY, timeoutSeconds: 1 } }, {}, "ProbeFailed", /1 s.*refused/],
    [{ image: "example.com/app:1" }, {}, "TemplateUnsupported", /empty command/],
    [{ ...sleep, env: [{ name: "PORT", value: "80" }] }, {}, "TemplateUnsupported", /env PORT/],
    [{}, { containers: ["a", "b"].map((name) => ({ name, ...sleep })) }, "TemplateUnsupported", /one, not 2/],
    [
      { ...sleep, securityContext: { capabilities: { drop: ["ALL"] } } },
      {
        volumes: [{ name: "tools", image: { reference: "example.com/tools:1" } }],
        snapshotConfig: { storageLocation: "s3://bucket" },
        sandboxConfig: { sandboxClass: "process", configName: "strict" },
      },
      "TemplateUnsupported",
      /security_context.*volume tools \([^(]*\)$/,
    ],
  ];
  for (const [index, [container, template, reason, message]] of cases.entries()) {
    await host.actor(`a${index}`, container, template);
    // With no probe, a command that exits at once has started, so its resume may succeed.
    await berth.resume(`a${index}`).catch(() => undefined);
    const crash = await host.crashOf(`a${index}`);
    expect(crash).toEqual({ reason, message: expect.stringMatching(message) });
    expect(Buffer.byteLength(crash.message)).toBeLessThanOrEqual(1000);
  }
  await expect.poll(() => berth.assignments("w1")).toEqual([]);
  expect(host.list("w1", "sandboxes")).toEqual([]);
});

test("a failed save leaves the counter running with its count", async ({ berth, host }) => {
  await Promise.all([host.agent("w1"), host.actor("c", COUNTER)]);
  await berth.resume("c");
  await host.count("c");
  renameSync(host.snapshots, `${host.snapshots}.away`);
  await expect(berth.suspend("c")).rejects.toThrow(/is it mounted/);
  expect((await host.status("c")).state).toBe(ActorState.RUNNING);
  expect(await host.count("c")).toBe(2);

  renameSync(`${host.snapshots}.away`, host.snapshots);
  await berth.suspend("c");
  await berth.resume("c");
  expect(await host.count("c")).toBe(3);
});

test("a damaged snapshot crashes the actor rather than start it with wrong data", async ({ berth, host }) => {
  await Promise.all([host.agent("w1"), host.actor("c", COUNTER)]);
  await berth.resume("c");
  await host.count("c");
  const [snapshot] = (await berth.suspend("c")).status!.snapshots;
  writeFileSync(join(fileURLToPath(snapshot.durableSnapshot!.object!.snapshotUri), "volumes.tar.br"), "");
  await expect(berth.resume("c")).rejects.toThrow("its volumes stream has 0 bytes");
  expect((await host.crashOf("c")).reason).toBe("SnapshotDamaged");
});

test("a data directory serves one agent, of one worker, and holds nobody else's files", async ({ host }) => {
  const agent = await host.agent("w1");
  await expect(host.agent("w1")).rejects.toThrow("another agent is using it");
  await agent.stop();
  renameSync(join(host.directory, "w1"), join(host.directory, "w2"));
  await expect(host.agent("w2")).rejects.toThrow("it belongs to worker w1");

  const mine = join(host.directory, "w3", "sandboxes", "mine");
  mkdirSync(mine, { recursive: true });
  await expect(host.agent("w3")).rejects.toThrow("no agent made");
  expect(existsSync(mine)).toBe(true);
  expect(readFileSync(join(host.directory, "w2", "worker"), "utf8")).toBe("w1\n");
});
