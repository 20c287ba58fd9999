import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { Duplex, PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { connect as connectTls, createServer as createTlsServer } from "node:tls";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Authority } from "../../../src/agent/egress/authority.js";
import { OUTBOUND_CONNECTIONS_MAX } from "../../../src/agent/egress/sandbox-egress.js";
import { HELLO_BYTES_MAX, peekServerName } from "../../../src/agent/egress/tls.js";
import { createAuthority } from "../../support/authority.js";
import { egressWith, listen, rest, routeTo, SEED } from "./support.js";

const tcp = (...hostnames: string[]) => ({ tcp: { hostnames, ports: { numbers: [22] } } });
const passthrough = (...hostnames: string[]) => ({
  tlsPassthrough: { hostnames, ports: { numbers: [443] } },
});
const echoServer = () => listen(createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket)));
/** From another worker than the one that intercepts. */
const trusted = await new Authority(SEED).certificate();

async function tlsServer() {
  const authority = await createAuthority("upstream");
  const received: string[] = [];
  const server = createTlsServer(await authority.server("a.test", "b.test"), (socket) =>
    socket
      .on("error", () => undefined)
      .once("data", (chunk) => (received.push(String(chunk)), socket.end("upstream"))),
  );
  return { ca: authority.cert, port: await listen(server), received };
}

function askOverTls(socket: Socket, servername: string, ca: string) {
  const secure = connectTls({ socket, servername, ca });
  secure.write(`GET / HTTP/1.1\r\nHost: ${servername}\r\n\r\n`);
  return rest(secure);
}

async function clientHello(servername?: string) {
  const written = new PassThrough();
  const client = connectTls({
    socket: Duplex.from({ readable: new PassThrough(), writable: written }),
    servername,
  });
  const [hello] = (await once(
    written.on("error", () => undefined),
    "data",
  )) as [Buffer];
  client.on("error", () => undefined).destroy();
  return hello;
}

test("a tcp rule carries any bytes whole, after the program has finished sending too", async () => {
  const { dial, worker } = await egressWith(
    { rules: [tcp("a.test")] },
    routeTo(await echoServer(), "a.test:22"),
  );
  const sent = randomBytes(2 ** 20);
  expect((await buffer((await dial("a.test", 22)).end(sent))).equals(sent)).toBe(true);
  expect(worker.traffic.take()).toMatchObject({ connections: 1, bytesSent: 2 ** 20, bytesReceived: 2 ** 20 });
});

test("a new policy closes the connections that it does not allow, and no others", async () => {
  const routes = routeTo(await echoServer(), "a.test:22", "b.test:22", "c.test:22");
  const { dial, setPolicy } = await egressWith({ rules: [tcp("a.test", "b.test", "c.test")] }, routes);
  const [kept, denied, changed] = [
    await dial("a.test", 22),
    await dial("b.test", 22),
    await dial("c.test", 22),
  ];
  const echo = async (socket: Socket) => (socket.write("x"), String(await once(socket, "data")));
  await Promise.all([kept, denied, changed].map(echo));
  setPolicy({ rules: [tcp("*.test"), { http: { hostnames: ["c.test"], ports: { all: {} } } }] });
  await rest(changed);
  expect(await echo(denied)).toBe("x");
  setPolicy({ rules: [tcp("a.test")] });
  await rest(denied);
  expect(await echo(kept)).toBe("x");
});

test("a refused program is told why, whether it speaks first, second or TLS", async () => {
  const { dial } = await egressWith({ rules: [tcp("*")] });
  expect(await rest(await dial("a.test", 3306))).toContain("Berth refused a.test:3306: no rule allows it");
  expect(await rest((await dial("127.200.0.1", 22)).end("x"))).toContain(
    "127.200.0.1:22: only names are carried",
  );
  expect(await askOverTls(await dial("a.test", 443), "a.test", trusted)).toMatch(
    /403 .*a.test:443: no rule/s,
  );
});

test("an actor has a bounded number of connections, and gets back those that close", async () => {
  const { dial, reports } = await egressWith(
    { rules: [tcp("a.test")] },
    routeTo(await echoServer(), "a.test:22"),
  );
  const open: Socket[] = [];
  while (open.length < OUTBOUND_CONNECTIONS_MAX) open.push(await dial("a.test", 22));
  const echo = async () => rest((await dial("a.test", 22)).end("x"));
  expect(await echo()).toBe("");
  expect(reports).toMatchObject([[{ message: "the actor has 256 connections" }]]);
  open[0].resetAndDestroy();
  await expect.poll(echo).toBe("x");
});

test("passed-through TLS goes unread to its server name, if that is allowed", async () => {
  const { ca, port, received } = await tlsServer();
  const routes = routeTo(port, "a.test:443", "b.test:443");
  const { dial } = await egressWith({ rules: [passthrough("a.test", "unrouted.test")] }, routes);
  expect(await askOverTls(await dial("unrouted.test", 443), "a.test", ca)).toBe("upstream");
  expect(await askOverTls(await dial("a.test", 443), "b.test", trusted)).toContain(
    "b.test:443: no rule allows it",
  );
  const plain = await dial("a.test", 443);
  plain.write("GET / HTTP/1.1\r\n\r\n");
  expect(await rest(plain)).toContain("only for TLS that names its server");
  expect(received).toHaveLength(1);
});

test("intercepted TLS sends nothing to a host whose certificate is not trusted", async () => {
  const { port, received } = await tlsServer();
  const { dial } = await egressWith(
    { rules: [{ https: { hostnames: ["a.test"] } }] },
    routeTo(port, "a.test:443"),
  );
  expect(await askOverTls(await dial("a.test", 443), "a.test", trusted)).toMatch(/502 .*UNABLE_TO_VERIFY/s);
  expect(received).toEqual([]);
});

test("a program that trusts another ledger's authority is reported", async () => {
  const { dial, reports } = await egressWith({ rules: [{ https: { hostnames: ["a.test"] } }] });
  const other = await new Authority(Buffer.alloc(32, 0xff)).certificate();
  expect(await askOverTls(await dial("a.test", 443), "a.test", other)).toBe("");
  await expect.poll(() => reports[0]?.[0].message).toContain("may not trust Berth's authority");
});

test("plain HTTP to a port that is allowed for HTTPS is reported as that", async () => {
  const { dial, reports } = await egressWith({ rules: [{ https: { hostnames: ["a.test"] } }] });
  const stream = await dial("a.test", 443);
  stream.on("error", () => undefined).write("GET / HTTP/1.1\r\nHost: a.test\r\n\r\n");
  await expect.poll(() => reports[0]?.[0].message).toContain("the program sent plain HTTP");
});

test("a ClientHello gives its name however it is split, and its bytes are put back", async () => {
  const hello = await clientHello("a.test");
  const property = fc.asyncProperty(fc.uniqueArray(fc.nat(hello.length), { maxLength: 5 }), async (cuts) => {
    const stream = new PassThrough();
    const name = peekServerName(stream);
    for (const [index, start] of [0, ...cuts.sort((a, b) => a - b)].entries()) {
      stream.write(hello.subarray(start, cuts[index]));
      await new Promise(setImmediate);
    }
    expect(await name).toBe("a.test");
    expect(await buffer(stream.end())).toEqual(hello);
  });
  await fc.assert(property, { seed: 17, numRuns: 30 });
});

test("a hello that is nameless, cut, damaged or endless gives no other name", async () => {
  const hello = await clientHello("a.test");
  const peek = (bytes: Uint8Array) => peekServerName(new PassThrough().end(bytes));
  expect([await peek(await clientHello()), await peek(hello.subarray(0, 100))]).toEqual([
    undefined,
    undefined,
  ]);
  expect(await peek(hello)).toBe("a.test");
  const nameAt = hello.indexOf("a.test");
  const property = fc.asyncProperty(fc.nat(hello.length - 1), fc.nat(255), async (index, byte) => {
    fc.pre(index < nameAt || index >= nameAt + 6);
    expect(["a.test", undefined]).toContain(await peek(Uint8Array.from(hello).fill(byte, index, index + 1)));
  });
  await fc.assert(property, { seed: 17 });

  const record = (body: Buffer) =>
    Buffer.concat([Buffer.of(22, 3, 1, body.length >> 8, body.length & 255), body]);
  const endless = new PassThrough();
  endless.write(record(Buffer.of(1, 1, 0, 0)));
  for (let bytes = 0; bytes < HELLO_BYTES_MAX; bytes += 1000) endless.write(record(Buffer.alloc(1000)));
  expect(await peekServerName(endless)).toBeUndefined();
});
