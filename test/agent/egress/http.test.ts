import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { Socket } from "node:net";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { PIPELINED_REQUESTS_MAX } from "../../../src/agent/egress/http-proxy.js";
import { egressWith, listen, rest, routeTo } from "./support.js";

const credentialUri = "ate-secret://berth/secrets/key";
const replaceHeaders = [{ header: "Authorization", prefix: "Bearer ", credentialUri }];
const RULES = [
  { http: { hostnames: ["a.test", "b.test", "unknown.test"] } },
  { http: { hostnames: ["own.test", "foreign.test"], effects: { replaceHeaders } } },
  { tcp: { hostnames: ["raw.test"], ports: { numbers: [80] } } },
];
const SECRETS = [{ credentialUri, hostnames: ["own.test"], value: "s3cret" }];

const request = (host: string, ...headers: string[]) =>
  ["GET / HTTP/1.1", `Host: ${host}`, ...headers, "", ""].join("\r\n");

async function proxied(listener?: RequestListener) {
  const seen: { headers: string[]; body: string }[] = [];
  const record: RequestListener = (incoming, response) =>
    void text(incoming).then(
      (body) => (
        seen.push({ headers: incoming.rawHeaders, body }),
        response.end(`at ${incoming.headers.host}`)
      ),
      () => undefined,
    );
  const server = createServer(listener ?? record);
  const routed = ["a", "b", "own", "foreign", "raw", "denied"].map((name) => `${name}.test:80`);
  const parts = await egressWith(
    { rules: RULES, secrets: SECRETS },
    routeTo(await listen(server), ...routed),
  );
  async function send(bytes: string | Uint8Array, name = "a.test") {
    const socket = await parts.dial(name, 80);
    socket.write(bytes);
    return socket;
  }
  const ask = async (bytes: string, name?: string) => rest(await send(bytes, name));
  return { ...parts, server, seen, send, ask };
}

test("each request of a connection is judged by its Host, and goes to that host", async () => {
  const { ask, seen, reports, worker } = await proxied();
  const answers = await ask(
    ["a.test", "a.test", "B.test:80", "denied.test", "a.test"].map((host) => request(host)).join(""),
  );
  expect(answers.match(/at [\w.]+?test|403 \w+|Berth.*/g)).toEqual([
    ...["at a.test", "at a.test", "at B.test"],
    ...["403 Forbidden", "Berth refused denied.test:80: no rule allows it"],
  ]);
  expect(seen).toHaveLength(3);
  expect(reports).toMatchObject([[{ hostname: "denied.test", port: 80 }]]);
  const { connections, bytesSent, bytesReceived } = worker.traffic.take();
  expect([connections, bytesSent > 0, bytesReceived > bytesSent]).toEqual([2, true, true]);
});

test.for([
  ["two Hosts", request("a.test", "Host: denied.test"), "400 .*one Host"],
  ["an address for a Host", request("127.0.0.1"), "400 .*not an address"],
  ["a whole URL", "GET http://denied.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "400 .*for a path"],
  ["CONNECT", "CONNECT denied.test:80 HTTP/1.1\r\nHost: a.test\r\n\r\n", "400 .*for a path"],
  [
    "two lengths",
    request("a.test", "Content-Length: 1", "Transfer-Encoding: chunked"),
    "400 .*not valid HTTP",
  ],
  ["another protocol", "SSH-2.0-OpenSSH\r\n", "400 .*a.test:80: the request is not valid HTTP"],
  ["endless headers", request("a.test", `X: ${"x".repeat(100_000)}`), "400 .*HPE_HEADER_OVERFLOW"],
  ["a Host that has another kind of rule", request("raw.test"), "403 .*allowed as tcp"],
  ["a Host that does not resolve", request("unknown.test"), "502 .*unknown.test:80: .*ENOTFOUND"],
  ["a secret for a foreign host", request("foreign.test", "Authorization: x"), "403 .*may not be sent"],
  ["a secret under TRACE", request("own.test", "Authorization: x").replace("GET", "TRACE"), "403 .*TRACE"],
])("a request with %s is refused", async ([, bytes, refusal]) => {
  const { ask, seen } = await proxied();
  expect(await ask(bytes)).toMatch(new RegExp(`^HTTP/1.1 ${refusal}`, "s"));
  expect(seen).toEqual([]);
});

test("a secret replaces every copy of its header, is never added, and is never stale", async () => {
  const { ask, seen, setPolicy } = await proxied();
  const close = "Connection: close";
  await ask(
    request("own.test", "authorization: x", "AUTHORIZATION: y", "X-Kept: 1") + request("own.test", close),
  );
  expect(seen.map(({ headers }) => headers.join(" "))).toEqual([
    "Host own.test Authorization Bearer s3cret X-Kept 1 Connection keep-alive",
    "Host own.test Connection keep-alive",
  ]);
  setPolicy({ rules: RULES, secrets: [{ credentialUri, error: "secret key does not exist" }] });
  expect(await ask(request("own.test", "Authorization: x"))).toMatch(/502 .*secret key does not exist/s);
  expect(seen).toHaveLength(2);
});

test("bodies pass whole, also beside an offer of HTTP/2", async () => {
  const { ask, seen } = await proxied();
  const post = (...headers: string[]) => request("a.test", ...headers).replace("GET", "POST");
  await ask(
    `${post("Transfer-Encoding: chunked")}3\r\none\r\n0\r\n\r\n` +
      `${post("Connection: Upgrade, close", "Upgrade: h2c", "Content-Length: 3")}two`,
  );
  expect(seen.map(({ body }) => body)).toEqual(["one", "two"]);
});

test("an answer is streamed, and one that is cut short does not look whole", async () => {
  let upstream: Socket;
  const { send } = await proxied(
    (incoming, response) => ((upstream = incoming.socket), response.write("event")),
  );
  const socket = await send(request("a.test"));
  let received = "";
  socket.on("data", (chunk) => (received += chunk));
  await expect.poll(() => received).toContain("event");
  upstream!.destroy();
  await rest(socket);
  expect(received).toMatch(/5\r\nevent\r\n$/);
});

test("a WebSocket gets its secret, carries bytes both ways, and is closed by a denial", async () => {
  const { server, send, setPolicy } = await proxied();
  server.on("upgrade", ({ headers }, socket) => {
    socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    socket.once("data", (chunk) => socket.write(`${chunk} ${headers.authorization}`));
  });
  const socket = await send(
    request("own.test", "Connection: Upgrade", "Upgrade: websocket", "Authorization: x"),
  );
  expect(String(await once(socket, "data"))).toMatch(/^HTTP\/1.1 101/);
  socket.write("ping");
  expect(String(await once(socket, "data"))).toBe("ping Bearer s3cret");
  setPolicy({ rules: [RULES[0]] });
  expect(await rest(socket)).toBe("");
});

test("a program that sends requests without reading answers is cut off", async () => {
  const { ask } = await proxied(() => undefined);
  expect(await ask(request("a.test").repeat(PIPELINED_REQUESTS_MAX + 1))).toBe("");
});

test("no damage to a request takes a secret to a foreign host, or a request to a denied one", async () => {
  const { send, seen } = await proxied();
  const pieces = [
    "\r\n",
    "\n",
    " ",
    ":",
    "\0",
    "Host: own.test\r\n",
    "Host: denied.test\r\n",
    "own.test",
    "@",
    ".",
  ];
  const edits = fc.array(fc.tuple(fc.nat(), fc.constantFrom(...pieces)), { maxLength: 2 });
  const hosts = fc.constantFrom("own.test", "foreign.test", "denied.test");
  const property = fc.asyncProperty(hosts, edits, async (host, insertions) => {
    let bytes = request(host, "Authorization: x", "Connection: close");
    for (const [at, piece] of insertions)
      bytes = bytes.slice(0, at % bytes.length) + piece + bytes.slice(at % bytes.length);
    // The second request ends a connection whose first has lost its last header.
    await rest(await send(`${bytes}\r\n\r\n${request("a.test", "Connection: close")}`));
  });
  await fc.assert(property, { seed: 17, numRuns: 150 });
  const hostsOf = (requests: typeof seen) =>
    new Set(requests.map(({ headers }) => headers[1].replace(/\.$/, "")));
  expect(hostsOf(seen.filter(({ headers }) => headers.join().includes("s3cret")))).toEqual(
    new Set(["own.test"]),
  );
  expect(hostsOf(seen)).not.toContain("denied.test");
});
