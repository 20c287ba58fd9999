import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { connect as connectTcp } from "node:net";
import { text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { describe, expect, onTestFinished, vi } from "vitest";
import { outcome, refusal, tally } from "../support/refusals.js";
import { authority, PORTS, startSecure, SUBSTRATE_AGENT, test } from "../support/secure-berth.js";

const check = (caller) => caller.control.listAtespaces({});
const over = (limit) => ({ code: "ResourceExhausted", message: expect.stringContaining(limit) });

test("calls_per_second counts a caller over both ports, and no other caller", async () => {
  const berth = await startSecure({ limits: { calls_per_second: 3 } });
  const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now());
  onTestFinished(() => clock.mockRestore());
  const viewers = await Promise.all(PORTS.map((port) => berth.as("viewer", port)));
  const calls = [...viewers, ...viewers, ...viewers].map((each) => outcome(check(each)));
  expect(tally(await Promise.all(calls))).toEqual({ OK: 3, LIMIT_EXCEEDED: 3 });
  expect(await refusal(viewers[0].watchActors())).toMatchObject(over("calls_per_second (3)"));
  expect(await outcome(check(berth.admin))).toBe("OK");

  // Agents that share a subject are counted by node.
  for (const NodeName of ["a", "b", "c", "d"]) {
    const agent = berth.connect(
      await authority.client(SUBSTRATE_AGENT, { substrate: JSON.stringify({ NodeName }) }),
    );
    expect(await outcome(agent.getWorker("w1"))).toBe("NOT_FOUND");
  }
  clock.mockReturnValue(performance.now() + 1000);
  expect(await outcome(check(viewers[0]))).toBe("OK");
});

test("streams are limited per connection and per caller, and one that ends gives its place back", async () => {
  const berth = await startSecure({ limits: { streams_per_connection: 2, streams_per_caller: 3 } });
  const [first, second, third] = [
    await berth.as("viewer"),
    await berth.as("viewer", "http"),
    await berth.as("viewer"),
  ];
  await first.watchActors();
  await first.watchActors();
  expect(await refusal(first.watchActors())).toMatchObject(over("streams_per_connection (2)"));
  expect(await outcome(third.watchActors({ atespace: "team-b" }))).toBe("PERMISSION_DENIED");
  await second.watchActors();
  for (const each of [second, third])
    expect(await refusal(each.watchActors())).toMatchObject(over("streams_per_caller (3)"));
  expect([await outcome(check(first)), await outcome(berth.admin.watchActors())]).toEqual(["OK", "OK"]);

  for (const each of [second, first]) {
    each.client.close();
    await expect.poll(() => outcome(third.watchActors())).toBe("OK");
  }
});

test.for(PORTS)(
  "a message over 4 MiB is refused on the %s port, with the limit",
  async (port, { secure }) => {
    const caller = await secure.as("admin", port);
    expect(await refusal(caller.getWorker("w".repeat(4 * 1024 * 1024)))).toMatchObject(over("4194304"));
    expect(await outcome(check(secure.admin))).toBe("OK");
  },
);

describe("time limits", () => {
  function open(berth, port, connect, options = {}) {
    const [host, number] = berth.address(port).split(":");
    const socket = connect({ host, port: Number(number), ca: authority.cert, ...options });
    onTestFinished(() => void socket.destroy());
    return socket;
  }
  const closed = (socket) =>
    new Promise((resolve) =>
      socket
        .on("error", () => {})
        .on("close", resolve)
        .resume(),
    );

  function openSession(berth) {
    const session = connectHttp2(`https://${berth.address("grpc")}`, { ca: authority.cert });
    onTestFinished(() => session.destroy());
    return session;
  }

  test("a connection that never finishes its handshake is closed", async () => {
    const berth = await startSecure({}, { timeLimits: { handshakeMs: 200 } });
    const sockets = PORTS.map((port) => open(berth, port, connectTcp));
    await Promise.all(sockets.map(closed));
    await expect.poll(() => outcome(check(berth.admin))).toBe("OK");
  });

  test.for(PORTS)("no TLS session is resumed on the %s port", async (port) => {
    const berth = await startSecure();
    const first = open(berth, port, connectTls).resume();
    const [session] = await once(first, "session");
    const second = open(berth, port, connectTls, { session });
    await once(second, "secureConnect");
    expect([second.authorized, second.isSessionReused()]).toEqual([true, false]);
  });

  test("a request that trickles is ended, and a stream that has begun is not", async () => {
    const berth = await startSecure({}, { timeLimits: { requestMs: 1000 } });
    const watches = await Promise.all(
      PORTS.map(async (port) => (await berth.as("admin", port)).watchActors()),
    );
    const session = openSession(berth);
    const grpc = ["ateapi.Control/GetWorker", "berth.v1.WatchService/WatchActors"].map(async (method) => {
      const headers = { "content-type": "application/grpc", authorization: "Bearer secret-admin" };
      const stream = session.request({
        ":method": "POST",
        ":path": `/${method}`,
        te: "trailers",
        ...headers,
      });
      stream.write(Buffer.from([0, 0, 0, 0, 9]));
      const [status] = await once(stream, "response");
      return decodeURIComponent(status["grpc-message"]);
    });
    const head = "POST /ateapi.Control/GetWorker HTTP/1.1\r\nHost: localhost\r\n";
    const http = ["", head, `${head}Content-Type: application/json\r\nContent-Length: 9\r\n\r\n{`].map(
      (start) => {
        const socket = open(berth, "http", connectTls);
        socket.write(start);
        return text(socket);
      },
    );
    for (const answer of await Promise.all(grpc)) expect(answer).toContain("over 1 s to arrive");
    for (const answer of await Promise.all(http)) expect(answer).toContain("408 Request Timeout");

    await berth.admin.template();
    await berth.admin.actor("a1");
    for (const { seen } of watches) await expect.poll(() => seen.at(-1).actor?.metadata.name).toBe("a1");
  });

  test("an idle gRPC connection is closed, even one that has said nothing, and one with a stream is not", async () => {
    const berth = await startSecure({}, { timeLimits: { idleMs: 1000 } });
    const watch = await berth.admin.watchActors();
    const session = openSession(berth);
    const mute = open(berth, "grpc", connectTls, { ALPNProtocols: ["h2"] });
    const [[settings]] = await Promise.all([
      once(session, "remoteSettings"),
      once(session, "close"),
      closed(mute),
    ]);
    expect(settings.maxConcurrentStreams).toBe(10_000);

    await berth.admin.template();
    await berth.admin.actor("a1");
    await expect.poll(() => watch.seen.at(-1).actor?.metadata.name).toBe("a1");
  });
});
