import { expect } from "vitest";
import { test } from "../support/berth.js";
import { openHttpCall, post } from "../support/wire.js";

const createWorker = (berth, headers) =>
  post(berth.httpAddress, "ateapi.Control/CreateWorker", { worker: { metadata: { name: "w1" } } }, headers);
const portOf = (berth) => berth.httpAddress.split(":").at(-1);

test.for([
  ["a foreign Origin", () => ({ origin: "https://pages.example" })],
  ["the Origin of a sandboxed frame", () => ({ origin: "null" })],
  ["the Origin of another local port", () => ({ origin: "http://127.0.0.1:1" })],
  ["a foreign Host", (port) => ({ host: `pages.example:${port}` })],
  [
    "a foreign Host with its own Origin",
    (port) => ({ host: `pages.example:${port}`, origin: `http://pages.example:${port}` }),
  ],
  ["a Host that only starts like localhost", (port) => ({ host: `localhost.pages.example:${port}` })],
  [
    "a Host that only starts like a loopback address",
    (port) => ({ host: `127.0.0.1.pages.example:${port}` }),
  ],
])("a call with %s is forbidden", async ([, headers], { shared }) => {
  const answer = await shared.withoutWrites(() => createWorker(shared, headers(portOf(shared))));
  expect(answer.status).toBe(403);
  expect(answer.headers).not.toHaveProperty("access-control-allow-origin");
});

test.for([
  ["its own Origin", (port) => ({ origin: `http://127.0.0.1:${port}` })],
  ["the Host localhost", (port) => ({ host: `localhost:${port}` })],
  ["the IPv6 loopback as Host", (port) => ({ host: `[::1]:${port}` })],
])("a call with %s is served", async ([, headers], { shared }) => {
  const answer = await post(shared.httpAddress, "ateapi.Control/ListWorkers", {}, headers(portOf(shared)));
  expect(answer.status).toBe(200);
});

test("a body that a plain HTML form could send is not taken as a call", async ({ shared }) => {
  const answer = await shared.withoutWrites(() => createWorker(shared, { "content-type": "text/plain" }));
  expect(answer.status).toBe(415);
});

test.for(["/healthz", "/readyz", "/metrics"])(
  "%s is served under any Host and Origin",
  async (path, { shared }) => {
    const call = openHttpCall(
      shared.httpAddress,
      path,
      { host: "berth.example", origin: "https://pages.example" },
      "GET",
    );
    call.request.end();
    expect((await call.response).status).toBe(200);
  },
);

test("bound to every address, it takes any Host, and still no foreign Origin", async ({ berth }) => {
  await berth.restart({ httpListen: "0.0.0.0:0", insecure: true });
  const local = { httpAddress: `127.0.0.1:${portOf(berth)}` };
  expect((await createWorker(local, { host: "berth.example", origin: "https://pages.example" })).status).toBe(
    403,
  );
  expect((await createWorker(local, { host: "berth.example" })).status).toBe(200);
});

test.for(["localhost:99999", "[localhost]"])(
  "the Host %s, which makes no URL, is a bad request",
  async (host, { shared }) => {
    expect((await shared.withoutWrites(() => createWorker(shared, { host }))).status).toBe(400);
  },
);
