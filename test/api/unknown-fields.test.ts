import { WireType } from "@bufbuild/protobuf/wire";
import { expect } from "vitest";
import { create, CreateActorTemplateRequestSchema, WorkerSchema } from "../../src/index.js";
import { test } from "../support/berth.js";
import { ref } from "../support/driver.js";
import { invalidFields } from "../support/refusals.js";
import { post } from "../support/wire.js";

const template = () => ({
  metadata: ref("web"),
  sandboxConfig: { sandboxClass: "gvisor" },
  containers: [{ name: "app", image: "app", env: [{ name: "A" }] }],
});

/** Adds a string field that the schema lacks, as a client of another revision would. */
function withField(message, no, text) {
  const data = Uint8Array.from([text.length, ...Buffer.from(text)]);
  return Object.assign(message, { $unknown: [{ no, wireType: WireType.LengthDelimited, data }] });
}

const PLACES = [
  ["the request", (request) => request, ""],
  ["the object", (request) => request.actorTemplate, "actor_template"],
  ["a nested message", (request) => request.actorTemplate.sandboxConfig, "actor_template.sandbox_config"],
  [
    "a list in a list",
    (request) => request.actorTemplate.containers[0].env[0],
    "actor_template.containers[0].env[0]",
  ],
];

test.for(PLACES)("an unknown binary field in %s is refused", async ([, pick, path], { shared }) => {
  const request = create(CreateActorTemplateRequestSchema, { actorTemplate: template() });
  withField(pick(request), 77, "x");
  const fields = await shared.withoutWrites(() => invalidFields(shared.control.createActorTemplate(request)));
  expect(fields).toEqual([expect.stringContaining(path)]);
});

test.for(PLACES)("an unknown JSON key in %s is refused by name", async ([, pick], { shared }) => {
  const request = { actorTemplate: template() };
  pick(request).affinity = "x";
  const { status, body } = await shared.withoutWrites(() =>
    post(shared.httpAddress, "ateapi.Control/CreateActorTemplate", request),
  );
  expect(status).toBe(400);
  expect(JSON.parse(body)).toMatchObject({
    code: "invalid_argument",
    message: expect.stringContaining("affinity"),
  });
});

test("a worker's old class field is accepted in binary, discarded, and decides nothing", async ({
  shared,
}) => {
  const worker = withField(create(WorkerSchema, { metadata: { name: "old" } }), 8, "microvm");
  const created = await shared.control.createWorker({ worker });
  expect(created.$unknown).toBeUndefined();
  expect(created.status.defaultRuntime).toBeUndefined();

  const registered = await shared.register("old", { sandboxClass: "gvisor" });
  await shared.control.updateWorker({
    worker: withField({ ...registered, labels: { a: "b" } }, 8, "microvm"),
  });
  const stored = await shared.getWorker("old");
  expect(stored).toMatchObject({
    labels: { a: "b" },
    status: { defaultRuntime: { sandboxClass: "gvisor" } },
  });
  expect(stored.$unknown).toBeUndefined();
});

test("field 8 is excused on the worker alone", async ({ shared }) => {
  const worker = create(WorkerSchema, { metadata: { name: "w1" } });
  withField(worker.metadata, 8, "gvisor");
  expect(await invalidFields(shared.control.createWorker({ worker }))).toEqual([
    expect.stringContaining("worker.metadata"),
  ]);
});

test("a worker's old class field is refused in JSON", async ({ shared }) => {
  const worker = { metadata: { name: "w1" }, sandboxClass: "gvisor" };
  const { status, body } = await post(shared.httpAddress, "ateapi.Control/CreateWorker", { worker });
  expect(status).toBe(400);
  expect(body).toContain("sandboxClass");
});
