import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test } from "vitest";
import { WakeupProbeSchema } from "../../gen/ateapi/template_pb.js";
import { probeFailure } from "../../src/agent/drivers/probe.js";

/** The port that the template names. The workload is reached at another, as it is through an agent. */
const INNER_PORT = 8080;

async function listen(answer: RequestListener) {
  const paths: string[] = [];
  const server = createServer(answer).on("request", ({ url }) => paths.push(url!));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { paths, port: (server.address() as AddressInfo).port };
}

/** The fault of the probe's first attempt, if any, and the paths that it asked for. */
async function attempt(answer: RequestListener, path = "/ready") {
  const { paths, port } = await listen(answer);
  const failed = new AbortController();
  const task = { signal: failed.signal, progress: (_: string, message: string) => failed.abort(message) };
  const probe = create(WakeupProbeSchema, { httpGet: { path, port: INNER_PORT } });
  return { paths, fault: await probeFailure(probe, { host: "127.0.0.1", port }, task).catch(String) };
}

test.for([200, 204, 300, 302, 304, 399, 400, 404, 503])("status %i passes only below 400", async (status) => {
  const { fault } = await attempt((_, response) => response.writeHead(status).end());
  expect(fault).toBe(status < 400 ? undefined : `GET /ready: status ${status}`);
});

test("the request has the kubelet's headers, and keeps its query", async () => {
  let headers = {};
  const { paths } = await attempt((request, response) => {
    headers = request.headers;
    response.end();
  }, "//ready?full=1");
  expect(paths).toEqual(["//ready?full=1"]);
  expect(headers).toEqual({
    host: expect.stringMatching(/^127\.0\.0\.1:\d+$/),
    "user-agent": expect.stringMatching(/^kube-probe\//),
    accept: "*/*",
    connection: "close",
  });
});

test.for([
  [301, "next"],
  [302, "/next"],
  [307, "http://HOST/next"],
  [308, `http://127.0.0.1:${INNER_PORT}/next`],
] as const)("a %i to %s is followed, and its answer decides", async ([status, location]) => {
  const { fault } = await attempt(({ url, headers }, response) =>
    response
      .writeHead(url === "/next" ? 500 : status, { location: location.replace("HOST", headers.host!) })
      .end(),
  );
  expect(fault).toBe("GET /ready: status 500 from /next");
});

test("a redirect to another host or port passes, and nothing there is asked", async () => {
  const other = await listen((_, response) => response.writeHead(500).end());
  for (const host of ["localhost", "127.0.0.1"]) {
    const location = `http://${host}:${other.port}/next`;
    const outcome = await attempt((_, response) => response.writeHead(302, { location }).end());
    expect(outcome).toEqual({ fault: undefined, paths: ["/ready"] });
  }
  expect(other.paths).toEqual([]);
});

test("the eleventh redirect passes, and one to no URL fails", async () => {
  const to = (location: string) => attempt((_, response) => response.writeHead(302, { location }).end());
  expect(await to("/ready")).toEqual({ fault: undefined, paths: Array(11).fill("/ready") });
  expect((await to("http://[")).fault).toContain("Invalid URL");
});

test.for([
  ["bare line feeds", "HTTP/1.0 200 OK\nServer: nc\n\nok"],
  ["large headers", `HTTP/1.1 200 OK\r\nSet-Cookie: ${"a".repeat(100_000)}\r\n\r\n`],
])("an answer with %s passes", async ([, text]) => {
  expect((await attempt(({ socket }) => socket.end(text!))).fault).toBeUndefined();
});
