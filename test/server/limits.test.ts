import { gzipSync } from "node:zlib";
import { toBinary } from "@bufbuild/protobuf";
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
