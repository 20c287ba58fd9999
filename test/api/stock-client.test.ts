import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { credentials, loadPackageDefinition, status } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { expect, onTestFinished } from "vitest";
import { test } from "../support/berth.js";
import { names, ref } from "../support/driver.js";
import { frame, openGrpcCall } from "../support/wire.js";

const includeDirs = [fileURLToPath(new URL("../../proto", import.meta.url))];
const { ateapi } = loadPackageDefinition(
  loadSync("ateapi/service.proto", { includeDirs, keepCase: true, enums: String, longs: String }),
);

/** A grpc-js client with its default limits, which knows only the `.proto` files. */
function stockClient(berth, service = "Control") {
  const client = new ateapi[service](berth.grpcAddress, credentials.createInsecure());
  onTestFinished(() => client.close());
  return (method, request) => promisify(client[method]).call(client, request);
}

test("a stock client registers a worker, places an actor, and is refused a second class", async ({
  berth,
}) => {
  const control = stockClient(berth);
  const workerService = stockClient(berth, "WorkerService");
  const register = (sandbox_class) =>
    workerService("RegisterWorker", {
      worker: { name: "w1" },
      capacity: { actors: 2 },
      default_runtime: { sandbox_class },
    });

  await control("CreateWorker", { worker: { metadata: { name: "w1" } } });
  await register("gvisor");
  await control("CreateActorTemplate", {
    actor_template: { metadata: ref("web"), sandbox_config: { sandbox_class: "gvisor" } },
  });
  await control("CreateActor", { actor: { metadata: ref("a1"), actor_template: ref("web") } });
  expect(await control("ResumeActor", { actor: ref("a1") })).toMatchObject({
    resumed: true,
    actor: { status: { state: "ACTOR_STATE_RUNNING", worker_assignment: { worker: { name: "w1" } } } },
  });

  const error = await register("microvm").catch((error) => error);
  expect(error.code).toBe(status.FAILED_PRECONDITION);
  expect(String(error.metadata.get("grpc-status-details-bin")[0])).toContain("SANDBOX_CLASS_MISMATCH");
});

test("a stock client reads every page of a list that is larger than its message limit", async ({ berth }) => {
  const containers = names("c", 5).map((name) => ({
    name,
    image: "app",
    args: Array(64).fill("a".repeat(4096)),
  }));
  for (const name of names("t", 4)) {
    const actorTemplate = { metadata: ref(name), sandboxConfig: { sandboxClass: "gvisor" }, containers };
    await berth.control.createActorTemplate({ actorTemplate });
  }

  const control = stockClient(berth);
  const seen = [];
  let page_token;
  do {
    const page = await control("ListActorTemplates", { options: { page_token } });
    seen.push(...page.actor_templates.map(({ metadata }) => metadata.name));
    page_token = page.next_page_token;
  } while (page_token);
  expect(seen).toEqual(names("t", 4));
});

test("a template that would grow too large for a stock client to read is not stored", async ({ berth }) => {
  const control = stockClient(berth);
  const items = Array(64).fill("a".repeat(4096));
  const template = (last) => ({
    metadata: ref("web"),
    sandbox_config: { sandbox_class: "gvisor" },
    containers: names("c", 8).map((name, index) => ({
      name,
      image: "app",
      command: items,
      args: index > 0 ? items : [...items.slice(2), "a".repeat(last)],
    })),
  });
  const { requestSerialize } = ateapi.Control.service.CreateActorTemplate;
  const spare = 4 * 1024 * 1024 - requestSerialize({ actor_template: template(1000) }).length;

  // The request is exactly at the limit, so the uid and times that the server adds would take it over.
  const error = await control("CreateActorTemplate", { actor_template: template(1000 + spare) }).catch(
    (e) => e,
  );
  expect(error.code).toBe(status.INVALID_ARGUMENT);
  expect(await control("ListActorTemplates", {})).toEqual({});
});

/** gRPC's C core and Java clients refuse trailers above this by default. */
const TRAILER_BYTES_MAX = 8192;

test.for([
  ["many bad fields", names("bad key ", 64)],
  ["one enormous key", ["k".repeat(100_000)]],
  ["keys that swell when percent-encoded", names("鍵".repeat(60), 64)],
])("the error for %s is readable by stock clients", async ([, keys], { shared }) => {
  const worker = { metadata: { name: "w1" }, labels: Object.fromEntries(keys.map((key) => [key, "!"])) };
  await expect(stockClient(shared)("CreateWorker", { worker })).rejects.toMatchObject({
    code: status.INVALID_ARGUMENT,
    details: expect.stringContaining("worker.labels"),
  });

  const call = await openGrpcCall(shared.grpcAddress, "ateapi.Control/CreateWorker");
  call.stream.end(frame(ateapi.Control.service.CreateWorker.requestSerialize({ worker })));
  expect(JSON.stringify(await call.trailers).length).toBeLessThan(TRAILER_BYTES_MAX);
});
