import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { request as secureRequest } from "node:https";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { type GatewayOptions, startGateway } from "../../src/gateway/gateway.js";
import { parseAddress } from "../../src/network/address.js";

export const TO_A = { "ate-target-actor": "default/a", "berth-port": "8080" };

/** Calls the gateway at an address. Unlike `fetch`, it can send any Host header. */
export function callerOf(address: string, ca?: string) {
  const open = (path: string, headers: object = TO_A, method = "GET") =>
    (ca ? secureRequest : request)({
      ...parseAddress(address),
      ca,
      path,
      headers: { ...headers },
      method,
      agent: false,
    });
  async function call(path: string, headers: object = TO_A, body?: string) {
    const sent = open(path, headers, body === undefined ? "GET" : "POST").end(body);
    const [response] = (await once(sent, "response")) as [IncomingMessage];
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  }
  /** The request as the workload saw it. */
  const seen = async (headers?: object, body?: string) => JSON.parse((await call("/", headers, body)).body);
  return { address, open, call, seen };
}

export async function gatewayOf(client, options: Partial<GatewayOptions> = {}) {
  const gateway = await startGateway({ client, listen: "127.0.0.1:0", ...options });
  onTestFinished(() => gateway.stop());
  return callerOf(gateway.address);
}
