import { once } from "node:events";
import { createServer } from "node:net";
import { promisify } from "node:util";
import { toBinary } from "@bufbuild/protobuf";
import { describe, expect, onTestFinished, vi } from "vitest";
import { create, CreateWorkerRequestSchema } from "../../src/index.js";
import { runCli } from "../cli/run-cli.js";
import { startBerth, test } from "../support/berth.js";
import { hostOf } from "../support/driver.js";
import { FREE_PORTS, serve, ServeProcess } from "../support/serve.js";
import { frame, openGrpcCall, openHttpCall } from "../support/wire.js";

const ONE_LINE = /^[^\n{]+\n$/;

test("BERTH_ variables stand in for flags, and a flag wins", async ({ database }) => {
  const server = await new ServeProcess(["--sandbox-classes", "gvisor,kata"], {
    BERTH_LISTEN: "127.0.0.1:0",
    BERTH_HTTP_LISTEN: "0.0.0.0:0",
    BERTH_INSECURE: "1",
    BERTH_DB: database.location,
    BERTH_PLACEMENT: "pack",
    BERTH_SANDBOX_CLASSES: "microvm",
  }).listening();
  expect(server.httpAddress).toMatch(/^0\.0\.0\.0:/);
  await Promise.all([server.template(), server.registeredWorker("w1"), server.registeredWorker("w2")]);
  expect(hostOf(await server.runningActor("a1"))).toBe(hostOf(await server.runningActor("a2")));
  await expect(server.template("vm", { sandboxClass: "microvm" })).rejects.toThrow("gvisor, kata");
  expect(await server.kill("SIGINT")).toBe(0);

  const next = await startBerth({ db: database.location });
  expect(await next.checkLedger()).toMatchObject({ workers: 2n, assignments: 2n });
});

test("SIGTERM lets the calls in flight on both ports finish, then exits 0", async ({ database }) => {
  const server = await serve(database.location);
  const request = (name) => ({ worker: { metadata: { name } } });

  // Each call has begun, and holds back its body until the server is stopping.
  const grpc = await openGrpcCall(server.grpcAddress, "ateapi.Control/CreateWorker");
  const ping = promisify((done) => grpc.session.ping(done));
  // A ping can overtake the call's headers, but the second cannot.
  await ping();
  await ping();
  const headers = { "content-type": "application/json", expect: "100-continue" };
  const http = openHttpCall(server.httpAddress, "/ateapi.Control/CreateWorker", headers);
  await once(http.request, "continue");

  const exited = server.kill("SIGTERM");
  await once(grpc.session, "goaway");
  grpc.stream.end(
    frame(toBinary(CreateWorkerRequestSchema, create(CreateWorkerRequestSchema, request("w1")))),
  );
  http.request.end(JSON.stringify(request("w2")));
  expect((await grpc.trailers)["grpc-status"]).toBe("0");
  expect((await http.response).status).toBe(200);
  expect(await exited).toBe(0);
  expect(server.logs.length).toBeGreaterThan(1);
  for (const line of server.logs)
    expect(Object.keys(line)).toEqual(expect.arrayContaining(["level", "time", "msg"]));

  const next = await startBerth({ db: database.location });
  expect((await next.checkLedger()).workers).toBe(2n);
});

describe("an address that is not loopback", () => {
  test.for([
    ["gRPC", { listen: "0.0.0.0:0" }],
    ["HTTP", { httpListen: "0.0.0.0:0" }],
    ["gRPC over IPv6", { listen: "[::]:0" }],
  ])("is refused for %s", async ([, config], { database }) => {
    await expect(startBerth({ db: database.location, ...config })).rejects.toThrow("--insecure");
  });

  test("is refused in one line with BERTH_INSECURE=0", async ({ database }) => {
    const flags = ["--listen", "127.0.0.1:0", "--http-listen", "0.0.0.0:0", "--db", database.location];
    const server = new ServeProcess(flags, { BERTH_INSECURE: "0" });
    await expect(server.listening()).rejects.toThrow("--insecure");
    expect(await server.exited).toBeGreaterThan(0);
    expect(server.stderr).toMatch(ONE_LINE);
  });
});

test("a busy port gets one line that names it and its flag", async ({ database }) => {
  const holder = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void holder.close());
  await once(holder, "listening");
  const address = `127.0.0.1:${holder.address().port}`;
  await expect(startBerth({ db: database.location, listen: address })).rejects.toMatchObject({
    message: expect.stringMatching(`^(?=.*${address}).*--listen.*$`),
  });

  // The gRPC port is open by then, and must not keep the process from exiting.
  const server = new ServeProcess([...FREE_PORTS, "--db", database.location, "--http-listen", address]);
  expect(await server.exited).toBe(1);
  expect(server.stderr).toMatch(ONE_LINE);
  expect(server.stderr).toContain(address);
  expect(server.stderr).toContain("--http-listen");
});

test.for([
  ["BERTH_PLACEMENT", "tight", /spread.*pack/],
  ["BERTH_INSECURE", "maybe", /BERTH_INSECURE/],
  ["BERTH_SANDBOX_CLASSES", "gvisor,unknown", /unknown/],
])("a bad %s is wrong usage", async ([name, value, advice], { database }) => {
  vi.stubEnv(name, value);
  const { code, stderr } = await runCli(["serve", ...FREE_PORTS, "--db", database.location]);
  expect(code).toBe(2);
  expect(stderr).toMatch(advice);
  expect(stderr).toMatch(ONE_LINE);
});
