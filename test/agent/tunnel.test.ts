import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { startRelay } from "../../src/agent/drivers/oci/relay.js";
import { Frame, TunnelChannel, WINDOW_BYTES } from "../../src/agent/drivers/oci/tunnel-channel.js";
import { CONNECTIONS_MAX, Tunnel } from "../../src/agent/drivers/oci/tunnel.js";
import { ANSWER_PAUSE_MS_MAX } from "../../src/network/splice.js";
import { ROOT } from "./support.js";

function tunnelTo(...perl: string[]) {
  const tunnel = new Tunnel(() => spawn("perl", perl, { stdio: ["pipe", "pipe", "ignore"] }));
  tunnel.open();
  onTestFinished(() => tunnel.close());
  return tunnel;
}

const realTunnel = () => tunnelTo(join(ROOT, "src/agent/drivers/oci/tunnel.pl"), String(WINDOW_BYTES));

/** A workload that closes nothing of itself, behind a tunnel and a relay. */
async function relayedWorkload() {
  const server = createServer({ allowHalfOpen: true });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const tunnel = realTunnel();
  const relay = await startRelay(tunnel, port, "127.0.0.1");
  const sockets: Socket[] = [];
  onTestFinished(() => {
    for (const each of [server, relay]) each.close();
    for (const socket of sockets) socket.destroy();
  });
  server.on("connection", (socket) => sockets.push(socket.on("error", () => undefined)));
  const accept = async () => ((await once(server, "connection")) as [Socket])[0];
  const call = async () => {
    const caller = connect(relay.port, "127.0.0.1").on("error", () => undefined);
    sockets.push(caller);
    return { caller, workload: await accept() };
  };
  return { open: () => tunnel.connect(port), accept, call, relay, server, tunnel, port };
}

function fakeTimeouts() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
}

test("one-byte frames that wait for a reader are kept as one chunk", async () => {
  const channel = new TunnelChannel(() => undefined);
  const sent = Buffer.from(Array.from({ length: 10_000 }, (_, index) => index % 251));
  for (const byte of sent) channel.receive(Frame.DATA, 1, Buffer.of(byte));
  channel.receive(Frame.END, 0, Buffer.alloc(0));
  const chunks: Buffer[] = [];
  await once(
    channel.on("data", (chunk) => chunks.push(chunk)),
    "end",
  );
  expect(chunks).toEqual([sent]);
});

test("a large stream passes whole, both ways at once", async () => {
  const { caller, workload } = await (await relayedWorkload()).call();
  const sent = randomBytes(8 * 2 ** 20);
  workload.pipe(workload);
  expect((await buffer(caller.end(sent))).equals(sent)).toBe(true);
});

test("the relay says how many connections it carries", async () => {
  const { call, relay } = await relayedWorkload();
  const { caller } = await call();
  const counts: number[] = [];
  relay.watchConnections((count) => counts.push(count));
  caller.resetAndDestroy();
  await expect.poll(() => counts).toEqual([1, 0]);
});

test("dialling succeeds only if the workload accepts", async () => {
  const { accept, tunnel, port, relay } = await relayedWorkload();
  const { signal } = new AbortController();
  const [channel, workload] = await Promise.all([tunnel.dial(port, signal), accept()]);
  workload.end("answer");
  expect(await text(channel)).toBe("answer");
  relay.close();
  await expect(tunnel.dial(relay.port, signal)).rejects.toThrow("nothing listens on that port");
});

test("a crowd gets through to a slow workload whose backlog holds five connections", async () => {
  const workload = spawn("perl", [
    "-MIO::Socket::INET",
    "-e",
    `$| = 1;
    my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 5);
    print $server->sockport;
    while (my $caller = $server->accept) { select(undef, undef, undef, 0.002); print $caller "answer" }`,
  ]);
  onTestFinished(() => void workload.kill());
  const port = Number(String(await once(workload.stdout, "data")));
  const tunnel = realTunnel();
  const call = async () => text(await tunnel.dial(port, new AbortController().signal));
  expect(await Promise.all(Array.from({ length: 200 }, call))).toEqual(Array(200).fill("answer"));
});

test("callers that have closed give their connections back, though the workload keeps its sockets", async () => {
  const { open, call, relay, server } = await relayedWorkload();
  fakeTimeouts();
  const requestAndClose = async () => {
    const caller = connect(relay.port, "127.0.0.1").on("error", () => undefined);
    await once(
      caller.end("request", () => caller.destroy()),
      "close",
    );
  };
  let unread = CONNECTIONS_MAX;
  const allRead = new Promise((resolve) =>
    server.on("connection", (workload) =>
      workload.resume().once("end", () => --unread || resolve(undefined)),
    ),
  );
  for (let count = 0; count < CONNECTIONS_MAX; count++) await requestAndClose();
  await allRead;
  expect(open()).toBeUndefined();
  await vi.advanceTimersByTimeAsync(ANSWER_PAUSE_MS_MAX);
  const { caller, workload } = await call();
  workload.end("answer");
  expect(await text(caller)).toBe("answer");
});

test("only a long pause after the caller has finished sending resets a connection", async () => {
  const { caller, workload } = await (await relayedWorkload()).call();
  fakeTimeouts();
  const answerAfter = async (pauseMs: number) => {
    await vi.advanceTimersByTimeAsync(pauseMs);
    workload.write("part");
    await once(caller, "data");
  };
  await answerAfter(2 * ANSWER_PAUSE_MS_MAX);
  caller.end();
  await once(workload.resume(), "end");
  for (let part = 0; part < 3; part++) await answerAfter(ANSWER_PAUSE_MS_MAX - 1);
  vi.advanceTimersByTime(ANSWER_PAUSE_MS_MAX);
  await expect(once(caller, "end")).rejects.toThrow("ECONNRESET");
});

test("a workload's reset reaches the caller as a reset", async () => {
  const { caller, workload } = await (await relayedWorkload()).call();
  workload.write("half");
  expect(String(await once(caller, "data"))).toBe("half");
  workload.resetAndDestroy();
  await expect(once(caller, "end")).rejects.toThrow("ECONNRESET");
});

test("a reset is not taken for an end when the tunnel meets it while writing", async () => {
  const { open, accept } = await relayedWorkload();
  const channel = open()!;
  const workload = await accept();
  channel.write(Buffer.alloc(200 * WINDOW_BYTES));
  await once(workload, "data");
  workload.resetAndDestroy();
  await expect(text(channel)).rejects.toThrow("reset the connection");
});

test.for([
  ["an error", [Frame.RESET], "the workload reset the connection"],
  ["a clean end if END came first", [Frame.END, Frame.RESET], undefined],
] as const)("bytes that are unread at a reset are delivered, and then %s", async ([, frames, message]) => {
  const channel = new TunnelChannel(() => undefined);
  channel.receive(Frame.CREDIT, 1, Buffer.alloc(0));
  channel.receive(Frame.DATA, 4, Buffer.from("half"));
  for (const frame of frames) channel.receive(frame, 0, Buffer.alloc(0));
  let received = "";
  channel.on("data", (chunk) => (received += chunk)).on("error", () => undefined);
  await new Promise((resolve) => channel.once("close", resolve));
  expect([received, channel.errored?.message]).toEqual(["half", message]);
});

test("an answer arrives although the request was not read, and a closed port is an error", async () => {
  const tunnel = realTunnel();
  const server = createServer({ pauseOnConnect: true }, (socket) =>
    socket.end("too large", () => socket.destroy()),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const channel = tunnel.connect(port)!;
  channel.write(Buffer.alloc(20 * WINDOW_BYTES));
  expect(await text(channel)).toBe("too large");
  await once(server.close(), "close");
  await expect(text(tunnel.connect(port)!)).rejects.toThrow("nothing listens");
});

test.for([
  ["text", `"hello, and some more"`],
  ["a frame larger than a window", `pack("CNN", ${Frame.DATA}, 1, 2 ** 31)`],
  ["more data than it has credit for", `(pack("CNN", ${Frame.DATA}, 1, 1000) . "x" x 1000) x 1000`],
  ["too much credit", `pack("CNN", ${Frame.CREDIT}, 1, ${WINDOW_BYTES + 1})`],
  ["an OPEN", `pack("CNN", ${Frame.OPEN}, 1, 22)`],
])("an end that sends %s is dropped", async ([, bytes]) => {
  const tunnel = tunnelTo("-e", `$| = 1; print(${bytes}); 1 while <STDIN>`);
  const [error] = await once(tunnel.connect(80)!, "error");
  expect(error.message).toContain("tunnel has closed");
});

test.for([
  ["an id of the agent's", `pack("CNN", ${Frame.ACCEPTED}, 2, 6) . "x" x 6`, 0],
  ["no destination", `pack("CNN", ${Frame.ACCEPTED}, 2 ** 31, 0)`, 0],
  ["an id that is in use", `(pack("CNN", ${Frame.ACCEPTED}, 2 ** 31, 6) . "x" x 6) x 2`, 1],
] as const)("an end that opens a channel with %s is dropped", async ([, bytes, count]) => {
  const tunnel = tunnelTo("-e", `$| = 1; print(${bytes}); 1 while <STDIN>`);
  const accept = vi.fn((channel: TunnelChannel) => channel.on("error", () => undefined));
  tunnel.listen(1, { accept, answer: () => Promise.resolve(undefined), started: () => undefined });
  const [error] = await once(tunnel.connect(80)!, "error");
  expect([error.message, accept.mock.calls.length]).toEqual(["the tunnel has closed", count]);
});

test("a listening end that cannot be started is tried again", async () => {
  const spawnEnd = vi
    .fn(() => spawn("perl", ["-e", "1 while <STDIN>"], { stdio: ["pipe", "pipe", "ignore"] }))
    .mockImplementationOnce(() => {
      throw new Error("no space left on device");
    });
  const tunnel = new Tunnel(spawnEnd);
  onTestFinished(() => tunnel.close());
  tunnel.open();
  tunnel.listen(1, { accept: vi.fn(), answer: vi.fn(), started: vi.fn() });
  await expect.poll(() => spawnEnd.mock.results.map(({ type }) => type)).toEqual(["throw", "return"]);
});
