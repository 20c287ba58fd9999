import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { connect } from "node:http2";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** A message as gRPC and gRPC-Web carry it: a compression flag, a length, the bytes. */
export function frame(message: Uint8Array, { compressed = false } = {}) {
  const header = Buffer.from([Number(compressed), 0, 0, 0, 0]);
  header.writeUInt32BE(message.length, 1);
  return Buffer.concat([header, message]);
}

/** Begins a gRPC call by hand, for what no client library would send. The caller writes the body. */
export async function openGrpcCall(address: string, method: string, headers: Record<string, string> = {}) {
  const session = connect(`http://${address}`);
  onTestFinished(() => session.destroy());
  await once(session, "connect");
  const stream = session.request({
    ":method": "POST",
    ":path": `/${method}`,
    "content-type": "application/grpc",
    te: "trailers",
    ...headers,
  });
  const trailers = new Promise<Record<string, string>>((resolve, reject) => {
    const read = (fields) => "grpc-status" in fields && resolve(fields);
    stream.on("response", read).on("trailers", read).on("error", reject).resume();
    session.on("error", reject);
  });
  return { session, stream, trailers };
}

/** Begins an HTTP request. Unlike `fetch`, it lets the caller set Host, and hold back the body. */
export function openHttpCall(
  address: string,
  path: string,
  headers: Record<string, string>,
  method = "POST",
) {
  const request = httpRequest(`http://${address}${path}`, { method, headers, agent: false });
  const response = new Promise<{ status: number; headers: Record<string, unknown>; body: string }>(
    (resolve, reject) => {
      request.on("error", reject).on("response", (answer) => {
        const { statusCode: status = 0, headers } = answer;
        text(answer).then((body) => resolve({ status, headers, body }), reject);
      });
    },
  );
  return { request, response };
}

/** Calls a method as curl would: Connect, with a JSON body unless the headers say otherwise. */
export function post(address: string, method: string, body: unknown, headers: Record<string, string> = {}) {
  const call = openHttpCall(address, `/${method}`, { "content-type": "application/json", ...headers });
  call.request.end(typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body));
  return call.response;
}
