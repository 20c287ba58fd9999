import { createClient } from "@connectrpc/connect";
import {
  createConnectTransport,
  createGrpcTransport,
  createGrpcWebTransport,
  Http2SessionManager,
} from "@connectrpc/connect-node";
import { describe, expect, onTestFinished } from "vitest";
import { ServerReflection } from "../../gen/grpc/reflection/v1/reflection_pb.js";
import { Health, HealthCheckResponse_ServingStatus as Serving } from "../../gen/health/v1/health_pb.js";
import { Code, Control, WorkerService } from "../../src/index.js";
import { test } from "../support/berth.js";
import { invalidFields, refusal } from "../support/refusals.js";
import { isOnPath, run } from "../support/tools.js";
import { frame, openGrpcCall, post } from "../support/wire.js";

function grpcClient(service, berth) {
  const baseUrl = `http://${berth.grpcAddress}`;
  const sessionManager = new Http2SessionManager(baseUrl);
  onTestFinished(() => sessionManager.abort());
  return createClient(service, createGrpcTransport({ baseUrl, sessionManager }));
}

describe("the gRPC port", () => {
  test("reports its health, overall and by service", async ({ shared }) => {
    const health = grpcClient(Health, shared);
    for (const service of ["", "ateapi.Control", "ateapi.WorkerService", "berth.v1.FleetService"]) {
      expect((await health.check({ service })).status).toBe(Serving.SERVING);
    }
    await expect(health.check({ service: "ghost" })).rejects.toMatchObject({ code: Code.NotFound });
  });

  test("ends a health watch with UNAVAILABLE when it stops", async ({ berth }) => {
    const watch = grpcClient(Health, berth).watch({})[Symbol.asyncIterator]();
    expect((await watch.next()).value.status).toBe(Serving.SERVING);
    const [ending] = await Promise.all([refusal(watch.next()), berth.stop()]);
    expect(ending).toMatchObject({ code: "Unavailable", reason: "SHUTTING_DOWN" });
  });

  test("describes itself by reflection", async ({ shared }) => {
    async function* questions() {
      yield { messageRequest: { case: "listServices", value: "" } };
      yield { messageRequest: { case: "fileContainingSymbol", value: "ghost.Service" } };
      yield { messageRequest: { case: "fileContainingSymbol", value: "ateapi.Control" } };
    }
    const answers = [];
    for await (const answer of grpcClient(ServerReflection, shared).serverReflectionInfo(questions())) {
      answers.push(answer.messageResponse.value);
    }
    const [list, missing, found] = answers;
    expect(list.service.map(({ name }) => name)).toEqual(
      expect.arrayContaining([
        "ateapi.Control",
        "ateapi.WorkerService",
        "berth.v1.FleetService",
        "grpc.health.v1.Health",
      ]),
    );
    expect(missing.errorCode).toBe(Code.NotFound);
    expect(Buffer.concat(found.fileDescriptorProto).toString()).toContain("ResumeActor");
  });

  test("serves grpcurl, which has no proto files", async ({ berth, skip }) => {
    skip(!isOnPath("grpcurl"), "grpcurl is not on PATH");
    const grpcurl = (method, request) =>
      run("grpcurl", ["-plaintext", "-d", JSON.stringify(request), berth.grpcAddress, method]);

    const created = await grpcurl("ateapi.Control/CreateWorker", { worker: { metadata: { name: "w1" } } });
    expect(created).toMatchObject({ code: 0, stderr: "" });
    expect(JSON.parse(created.stdout).metadata).toMatchObject({
      name: "w1",
      createTime: expect.stringMatching(/^\d{4}-.*Z$/),
    });

    await berth.register("w1");
    const report = { worker: { name: "w1" }, capacity: {}, default_runtime: { sandbox_class: "microvm" } };
    const { stderr } = await grpcurl("ateapi.WorkerService/RegisterWorker", report);
    expect(stderr).toContain("Code: FailedPrecondition");
    expect(stderr).toContain('"reason": "SANDBOX_CLASS_MISMATCH"');
  });

  test.for([
    ["an RPC that Berth does not serve", "ateapi.Control/CreateAccessPolicy", [], Code.Unimplemented],
    ["the package of Substrate 1.0", "substrate.ateapi.v1.Control/GetActor", [], Code.Unimplemented],
    ["bytes that are no message", "ateapi.Control/GetWorker", [0x0a, 0x7f, 0x01], Code.InvalidArgument],
  ])("refuses %s", async ([, method, bytes, code], { shared }) => {
    const call = await openGrpcCall(shared.grpcAddress, method);
    call.stream.end(frame(Uint8Array.from(bytes)));
    expect((await call.trailers)["grpc-status"]).toBe(String(code));
  });
});

describe("the HTTP port", () => {
  test.for([
    ["Connect in binary", createConnectTransport, true],
    ["Connect in JSON", createConnectTransport, false],
    ["gRPC-Web", createGrpcWebTransport, true],
  ])("serves the same API and errors over %s", async ([, createTransport, useBinaryFormat], { berth }) => {
    const transport = createTransport({
      baseUrl: `http://${berth.httpAddress}`,
      httpVersion: "1.1",
      useBinaryFormat,
    });
    const create = (name) =>
      createClient(Control, transport).createWorker({ worker: { metadata: { name } } });
    expect(await create("w1")).toEqual(await berth.getWorker("w1"));
    expect(await invalidFields(create("W1"))).toEqual(["worker.metadata.name"]);

    await berth.register("w1");
    const report = { worker: { name: "w1" }, capacity: {}, defaultRuntime: { sandboxClass: "microvm" } };
    expect(await refusal(createClient(WorkerService, transport).registerWorker(report))).toEqual(
      await refusal(berth.workerService.registerWorker(report)),
    );
  });

  test("ends a watch at its caller's deadline with DEADLINE_EXCEEDED", async ({ shared }) => {
    const headers = { "content-type": "application/connect+json", "connect-timeout-ms": "100" };
    const { body } = await post(
      shared.httpAddress,
      "berth.v1.WatchService/WatchActors",
      frame(Buffer.from("{}")),
      headers,
    );
    expect(body).toContain('"code":"deadline_exceeded"');
  });

  test("takes plain JSON with either spelling of a key", async ({ shared }) => {
    const worker = { metadata: { name: "w1" }, worker_pool: "edge", nodeName: "n1", epoch: 3 };
    const { status, body } = await post(shared.httpAddress, "ateapi.Control/CreateWorker", { worker });
    expect(status).toBe(200);
    expect(JSON.parse(body)).toMatchObject({
      workerPool: "edge",
      nodeName: "n1",
      epoch: "3",
      status: { state: "WORKER_STATE_ACTIVE" },
    });
  });

  test.for([
    ["broken JSON", '{"worker":'],
    ["a value of the wrong type", '{"worker":{"name":7}}'],
  ])("refuses %s as the caller's fault", async ([, body], { shared }) => {
    const answer = await post(shared.httpAddress, "ateapi.Control/GetWorker", body);
    expect([answer.status, JSON.parse(answer.body).code]).toEqual([400, "invalid_argument"]);
  });

  test("refuses bytes that are no message as INVALID_ARGUMENT, and says that they did not parse", async ({
    shared,
  }) => {
    const { body } = await shared.withoutWrites(() =>
      post(shared.httpAddress, "ateapi.Control/CreateWorker", Uint8Array.from([0x0a, 0x7f, 0x01]), {
        "content-type": "application/proto",
      }),
    );
    expect(JSON.parse(body)).toMatchObject({
      code: "invalid_argument",
      message: expect.stringContaining("not a valid ateapi.CreateWorkerRequest"),
    });
  });

  test.for([
    ["/healthz", 200],
    ["/readyz", 200],
    ["/readyz?verbose", 200],
    ["/metrics", 200],
    ["/nothing-here", 404],
  ])("answers GET %s with %i", async ([path, status], { shared }) => {
    expect((await shared.fetch(path)).status).toBe(status);
  });

  test("is unready but alive while the store fails, and ready once it commits again", async ({
    berth,
    database,
  }) => {
    const probes = () =>
      Promise.all(["/readyz", "/healthz"].map(async (path) => (await berth.fetch(path)).status));
    await database.whileFailing(async () => {
      await refusal(berth.worker("w1"));
      expect(await probes()).toEqual([503, 200]);
    });
    // No write comes to prove the store, as none would reach an unready server behind a load balancer.
    await expect.poll(probes).toEqual([200, 200]);
  });

  test("labels its metrics as Prometheus text", async ({ shared }) => {
    expect((await shared.fetch("/metrics")).headers.get("content-type")).toMatch(
      /^text\/plain;.*version=0\.0\.4/,
    );
  });
});
