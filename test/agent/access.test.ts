import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, vi } from "vitest";
import { AccessListener, UNAUTHENTICATED_MAX } from "../../src/agent/access/listener.js";
import { OUTPUT_READERS_MAX } from "../../src/agent/access/access-port.js";
import { SANDBOX_CONNECTIONS_MAX, SandboxConnections } from "../../src/agent/access/sandbox-connections.js";
import { OutputFollowers } from "../../src/agent/host/output-followers.js";
import type { ToServer } from "../../src/agent/messages.js";
import { Reconciler } from "../../src/agent/reconcile/reconciler.js";
import { connectToPort, requestOutput } from "../../src/client/sandbox/agent-port.js";
import { SandboxConnector } from "../../src/client/sandbox/connector.js";
import { create, runAgent, SandboxGoal, SandboxSchema, SyncedSchema } from "../../src/index.js";
import { parseAddress } from "../../src/network/address.js";
import { signGrant } from "../../src/pki/grants.js";
import { names, ref } from "../support/driver.js";
import { test, WORKLOAD } from "./support.js";

/** A name for loopback that the agent does not know as one, so that it speaks TLS. */
const WITH_TLS = { accessAdvertise: "127.1" };

const enter = async (berth, port = 0) =>
  (await berth.client.access.enterActor({ actor: ref("a"), port })).entrance;

async function pidThrough(connection) {
  connection.write("GET / HTTP/1.0\r\n\r\n");
  return JSON.parse((await text(connection)).split("\r\n\r\n")[1]).pid;
}

test.for([
  ["in the clear", {}, /^$/],
  ["with TLS", WITH_TLS, /^[0-9a-f]{64}$/],
] as const)("a connector wakes an actor and follows it, %s", async ([, options, digest], { berth, host }) => {
  await Promise.all([host.agent("w1", "registered", options), host.actor("a", WORKLOAD)]);
  const connector = new SandboxConnector(berth.client, ref("a"));
  const first = await pidThrough(await connector.connect(8080));
  expect((await connector.enter()).entrance!.certificateSha256).toMatch(digest);

  const open = await connector.connect(8080);
  const broken = expect(text(open)).rejects.toMatchObject({ code: "ECONNRESET" });
  await berth.suspend("a");
  await broken;
  expect(await pidThrough(await connector.connect(8080))).not.toBe(first);
});

test("a grant opens only what it names, and only at the agent that the server named", async ({
  berth,
  host,
}) => {
  await Promise.all([host.agent("w1", "registered", WITH_TLS), host.actor("a", WORKLOAD)]);
  const [all, narrow] = [await enter(berth), await enter(berth, 81)];
  const { entrance: viewing } = await berth.client.access.openOutput({ actor: ref("a") });
  const claims = {
    sandboxId: all.grant.split("~")[0],
    scope: "all",
    expiresAtMs: Date.now() + 9000,
  } as const;
  const statusOf = (attempt) => attempt.catch(({ status }) => status);

  expect(await statusOf(connectToPort({ ...all, grant: signGrant(new Uint8Array(), claims) }, 8080))).toBe(
    401,
  );
  expect(await statusOf(connectToPort(narrow, 8080))).toBe(403);
  expect(await statusOf(connectToPort(viewing!, 8080))).toBe(403);
  expect(await statusOf(requestOutput(narrow, { bytes: 1, follow: false }))).toBe(403);
  // The server's port is on the same loopback as the workload's.
  await expect(connectToPort(all, parseAddress(berth.httpAddress).port)).rejects.toMatchObject({
    status: 502,
    message: expect.stringContaining("offers only the workload's $PORT, as port 8080"),
  });
  await expect(connectToPort({ ...all, certificateSha256: "0".repeat(64) }, 8080)).rejects.toThrow(
    "its certificate is not the one that the server named",
  );

  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 6 * 60_000 });
  const late = await statusOf(connectToPort(all, 8080)).finally(() => vi.useRealTimers());
  expect(late).toBe(401);
  await berth.suspend("a");
  expect(await statusOf(connectToPort(all, 8080))).toBe(409);
});

test("connections, readers and strangers are each bounded, and none keeps another kind out", async ({
  berth,
  host,
}) => {
  await Promise.all([host.agent("w1"), host.actor("a", WORKLOAD)]);
  const entrance = await enter(berth);
  const stranger = async () => {
    const socket = connect(parseAddress(entrance.address)).on("error", () => undefined);
    onTestFinished(() => void socket.destroy());
    await once(socket, "connect");
    return socket;
  };
  const oldestClosed = once((await stranger()).resume(), "close");
  await Promise.all(names("", UNAUTHENTICATED_MAX).map(stranger));
  await oldestClosed;

  const follow = () => requestOutput(entrance, { bytes: 0, follow: true });
  await Promise.all(names("", OUTPUT_READERS_MAX).map(follow));
  await expect(follow()).rejects.toMatchObject({ status: 503 });

  const open = () => connectToPort(entrance, 8080);
  const [first] = await Promise.all(names("", SANDBOX_CONNECTIONS_MAX).map(open));
  await expect(open()).rejects.toMatchObject({ status: 503 });
  first.destroy();
  await vi.waitFor(open);
});

test("an open connection keeps an actor awake, and a follower of its output does not", async ({
  berth,
  host,
}) => {
  await host.agent("w1");
  await Promise.all(["a", "b"].map((name) => host.actor(name, WORKLOAD, { idleSuspendSeconds: 1 })));
  const connection = await new SandboxConnector(berth.client, ref("a")).connect(8080);
  const { entrance } = await berth.client.access.enterActor({ actor: ref("b") });
  const output = text(await requestOutput(entrance!, { bytes: 0, follow: true }));
  // `b` started later, so by now `a` has run for longer than its idle time.
  await berth.actorIn("b", "SUSPENDED");
  expect(await output).toBe("");
  expect(await pidThrough(connection)).toBeGreaterThan(0);
  await berth.actorIn("a", "SUSPENDED");
});

test("an agent whose driver cannot connect opens no port", async ({ berth }) => {
  const abort = new AbortController();
  const snapshots = { store: "shared", listLocal: async () => [] };
  const driver = { runtime: { sandboxClass: "own" }, snapshots, recover: async () => new Map() } as never;
  // The server's own address, which the agent would fail to listen on.
  const options = { worker: "w1", capacity: { actors: 1 }, accessListen: berth.httpAddress };
  await berth.worker("w1");
  const done = runAgent({ ...options, client: berth.client, driver, signal: abort.signal });
  const agentOf = async () => (await berth.getWorker("w1")).status?.agent;
  await expect.poll(agentOf).toMatchObject({ accessAddress: "", features: [] });
  abort.abort();
  await done;
});

test("an idle suspend is declined if a caller has come, and a save keeps callers out until it fails", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  onTestFinished(() => void vi.useRealTimers());
  let failSave!: (error: Error) => void;
  const save = vi.fn(() => new Promise((_, reject) => (failSave = reject)));
  const running = { address: "", ended: new Promise(() => undefined), save };
  const driver = { connect: vi.fn(), snapshots: { listLocal: async () => [] } };
  const log = { info: vi.fn(), warn: vi.fn() };
  const reconciler = new Reconciler(driver as never, log, new Map([["s", running as never]]));
  const sent: ToServer[] = [];
  reconciler.connect((_, message) => sent.push(message));
  function want(goal: SandboxGoal, uuid?: string) {
    const sandbox = { id: "s", goal, idleReportMs: 1000, save: { uuid }, saveOnlyIfIdle: true };
    reconciler.receive({ case: "sandbox", value: create(SandboxSchema, sandbox) });
  }
  const admit = () => reconciler.connectionsOf("s")!.admit();
  want(SandboxGoal.RUNNING);
  reconciler.receive({ case: "synced", value: create(SyncedSchema) });
  vi.advanceTimersByTime(1000);
  expect(sent.at(-1)).toEqual({ case: "idle", value: { sandboxId: "s", idleMs: 1000 } });

  (admit() as AbortController).abort();
  want(SandboxGoal.SAVED, "first");
  expect(sent.at(-1)!.value).toMatchObject({ reason: "InUse", snapshotUuid: "first" });
  expect([save.mock.calls, log.warn.mock.calls]).toEqual([[], []]);

  vi.advanceTimersByTime(1000);
  want(SandboxGoal.SAVED, "second");
  expect([save.mock.calls.length, admit()]).toEqual([1, "not-running"]);
  failSave(new Error("the disk is full"));
  await vi.advanceTimersByTimeAsync(0);
  expect(sent).toContainEqual({ case: "idle", value: { sandboxId: "s", idleMs: 0 } });
  expect(admit()).toBeInstanceOf(AbortController);
});

test("idleness is reported when it begins and when it ends, and not for each connection", () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  onTestFinished(() => void vi.useRealTimers());
  const reports: number[] = [];
  const connections = new SandboxConnections((idleMs) => reports.push(idleMs));
  const visit = () => (connections.admit() as AbortController).abort();
  connections.reportIdleAfter(1000);
  connections.open();
  vi.advanceTimersByTime(999);
  visit();
  connections.countDirect(1);
  vi.advanceTimersByTime(5000);
  connections.countDirect(0);
  expect(reports).toEqual([]);

  vi.advanceTimersByTime(1500);
  connections.reportAgain();
  visit();
  visit();
  expect(reports).toEqual([1000, 1500, 0]);
  connections.close();
  expect(connections.admit()).toBe("not-running");
});

test("a slow follower is told how much output it missed", async () => {
  const followers = new OutputFollowers();
  const follower = followers.add(Buffer.from("earlier "))!;
  for (let count = 0; count < 3; count++) followers.append(Buffer.alloc(2 ** 20, "x"));
  followers.end();
  expect((await text(follower)).replace(/x+/, (run) => String(run.length))).toBe(
    "earlier 1048576\n[berth: 2097152 bytes of output were skipped, because the reader was too slow]\n",
  );
});

test.for([":0", "0.0.0.0:0", "[::]:0"])("listening on %s needs an address to advertise", (accessListen) =>
  expect(AccessListener.open({ accessListen })).rejects.toThrow("--access-advertise"),
);
