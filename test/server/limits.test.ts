import { gzipSync } from "node:zlib";
import { toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { describe, expect } from "vitest";
import { Code, create, GetWorkerRequestSchema } from "../../src/index.js";
import { test } from "../support/berth.js";
import { names } from "../support/driver.js";
import { outcome } from "../support/refusals.js";
import { frame, openGrpcCall, post } from "../support/wire.js";

const MESSAGE_BYTES_MAX = 4 * 1024 * 1024;
const METHOD = "ateapi.Control/GetWorker";

/** A request of exactly this size. Its name is too long, so one that is read gets INVALID_ARGUMENT. */
function requestOf(bytes) {
  const encode = (length) =>
    toBinary(
      GetWorkerRequestSchema,
      create(GetWorkerRequestSchema, { worker: { name: "a".repeat(length) } }),
    );
  return encode(bytes - (encode(bytes).length - bytes));
}

const SENDERS = {
  async gRPC(berth, body, compressed) {
    const call = await openGrpcCall(berth.grpcAddress, METHOD, compressed ? { "grpc-encoding": "gzip" } : {});
    call.stream.end(frame(body, { compressed }));
    return Code[(await call.trailers)["grpc-status"]];
  },
  async Connect(berth, body, compressed) {
    const headers = {
      "content-type": "application/proto",
      ...(compressed && { "content-encoding": "gzip" }),
    };
    const { code } = JSON.parse((await post(berth.httpAddress, METHOD, body, headers)).body);
    return code.replace(/(?:^|_)(.)/g, (_, letter) => letter.toUpperCase());
  },
  async "gRPC-Web"(berth, body, compressed) {
    const headers = {
      "content-type": "application/grpc-web+proto",
      ...(compressed && { "grpc-encoding": "gzip" }),
    };
    const answer = await post(berth.httpAddress, METHOD, frame(body, { compressed }), headers);
    return Code[answer.headers["grpc-status"] ?? /grpc-status: ?(\d+)/.exec(answer.body)[1]];
  },
};

describe.for(Object.entries(SENDERS))("over %s", ([, send]) => {
  test.for([
    ["as sent", false],
    ["once decompressed", true],
  ])("a message may be 4 MiB %s, and no more", async ([, compressed], { shared }) => {
    const codeFor = (bytes) =>
      send(shared, compressed ? gzipSync(requestOf(bytes)) : requestOf(bytes), compressed);
    expect(await codeFor(MESSAGE_BYTES_MAX + 1)).toBe("ResourceExhausted");
    expect(await codeFor(MESSAGE_BYTES_MAX)).toBe("InvalidArgument");
  });

  test.for([
    ["is cut short", [0x0a, 0x05, 0x12]],
    ["has a name that is not UTF-8", [0x0a, 0x03, 0x12, 0x01, 0xff]],
    ["gives a message the wire type of a number", [0x08, 0x03, 0x12, 0x01, 0x61]],
    ["has a field that outruns its message", [0x0a, 0x02, 0x12, 0x01, 0x61]],
  ])("a message that %s is invalid", async ([, bytes], { shared }) => {
    expect(await send(shared, Buffer.from(bytes), false)).toBe("InvalidArgument");
  });

  test("a message may have 200,000 values, and no more", async ({ shared }) => {
    // The worker's name, again and again. The last one counts.
    const naming = (times) =>
      gzipSync(lengthDelimited(1, Buffer.alloc(3 * times, Buffer.from([0x12, 0x01, 0x61]))));
    expect(await send(shared, naming(199_999), true)).toBe("NotFound");
    expect(await send(shared, naming(200_000), true)).toBe("InvalidArgument");
  });
});

const lengthDelimited = (number, bytes) =>
  new BinaryWriter().tag(number, WireType.LengthDelimited).bytes(bytes).finish();

test.for([
  ["gzip that is cut short", gzipSync("{}").subarray(0, 12), { "content-encoding": "gzip" }, "not a valid"],
  ["JSON of too many values", `{"worker":[${"{},".repeat(100_000)}{}]}`, {}, "over 200000 fields"],
  ["JSON that is nested too deep", "[".repeat(101), {}, "over 100 levels"],
  [
    "JSON of too many map entries",
    JSON.stringify({ worker: { labels: Object.fromEntries(names("k", 50_000).entries()) } }),
    {},
    "over 50000 messages",
  ],
  ["JSON with an endless integer", `{"worker":{"epoch":"${"9".repeat(1001)}"}}`, {}, "epoch is too long"],
  [
    "JSON whose brackets are text",
    JSON.stringify({ worker: { metadata: { name: '"[{,'.repeat(200_000) } } }),
    {},
    "DNS label",
  ],
])("%s is invalid", async ([, body, headers, words], { shared }) => {
  expect(
    JSON.parse((await post(shared.httpAddress, "ateapi.Control/CreateWorker", body, headers)).body),
  ).toMatchObject({
    code: "invalid_argument",
    message: expect.stringContaining(words),
  });
});

test.for([
  [49_999, "must have at most 10 items"],
  [50_000, "over 50000 messages"],
])("a template of %i containers is refused with the words %j", async ([count, words], { shared }) => {
  const actorTemplate = { containers: Array.from({ length: count }, () => ({})) };
  await expect(shared.control.createActorTemplate({ actorTemplate })).rejects.toThrow(words);
});

test("the template with the most values that its own limits allow is accepted", async ({ berth }) => {
  const words = names("w", 64);
  const items = names("p", 32).map((path) => ({ field: 1, path }));
  const dataSources = items.map(() => ({ actorMetadata: { items } }));
  const volumes = names("v", 32).map((name) => ({ name, systemInfo: { dataSources } }));
  const containers = names("c", 10).map((name) => ({
    name,
    command: words,
    args: words,
    env: volumes.map(({ name }) => ({ name, value: name })),
    volumeMounts: volumes.map(({ name }) => ({ name, mountPath: `/${name}` })),
  }));
  const actorTemplate = {
    metadata: { atespace: "default", name: "full" },
    sandboxConfig: { sandboxClass: "gvisor" },
    containers,
    volumes,
  };
  const { status } = await post(berth.httpAddress, "ateapi.Control/CreateActorTemplate", { actorTemplate });
  expect(status).toBe(200);
  await expect(berth.control.createActorTemplate({ actorTemplate })).rejects.toMatchObject({
    code: Code.AlreadyExists,
  });
});

test("a client that cancels 1,100 watches at once keeps its other calls", async ({ berth }) => {
  const open = async (signal) => {
    const watch = berth.client.watch.watchWorkers({}, { signal })[Symbol.asyncIterator]();
    await watch.next();
    return watch;
  };
  const kept = await open(undefined);
  const cancels = Array.from({ length: 1100 }, () => new AbortController());
  await Promise.all(cancels.map(({ signal }) => open(signal)));
  for (const each of cancels) each.abort();
  await berth.worker("w1");
  expect((await kept.next()).value.worker.metadata.name).toBe("w1");
});

test("a full write queue sheds calls with a retryable status, and they leave no trace", async ({ berth }) => {
  await berth.restart({ writeQueueMax: 2 });
  const all = names("w", 100);
  const calls = all.map((name) => berth.worker(name));
  const outcomes = await Promise.all(calls.map(outcome));
  expect(new Set(outcomes)).toEqual(new Set(["OK", "OVERLOADED"]));

  const { workers } = await berth.control.listWorkers({});
  expect(workers.map(({ metadata }) => metadata.name)).toEqual(
    all.filter((_, i) => outcomes[i] === "OK").sort(),
  );

  const shed = outcomes.indexOf("OVERLOADED");
  await expect(calls[shed]).rejects.toMatchObject({ code: Code.Unavailable });
  expect(await outcome(berth.worker(all[shed]))).toBe("OK");
});
