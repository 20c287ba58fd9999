import { once } from "node:events";
import {
  Agent,
  type ClientRequest,
  type ClientRequestArgs,
  type IncomingMessage,
  request as sendRequest,
  type ServerResponse,
} from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { connectToPort } from "../client/sandbox/agent-port.js";
import { pathOf } from "../model/refs.js";
import { splice } from "../network/splice.js";
import { type HeaderChanges, headersForCaller, headersForWorkload, headOf } from "./headers.js";
import type { Parking } from "./parking.js";
import type { Route } from "./routes.js";

/** Room for an actor's variables, which travel in one header of each command. */
export const HEADER_BYTES_MAX = 128 * 1024;
/** An unused connection keeps its actor awake. This is also less than workloads commonly keep one open for. */
const POOLED_MS_MAX = 1000;
/** For each route. They count towards the sandbox's limit on connections. */
const POOLED_MAX = 64;
/** The workload may close a pooled connection just as a request is sent on it. */
const REPEATS_MAX = 2;
const SAFE_METHODS = new Set(["GET", "HEAD", "OPTIONS"]);

/** One request on its way through the gateway. */
export interface Exchange {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** Whether it asks to change the protocol, as a WebSocket does. */
  readonly upgrading: boolean;
}

interface Dialling extends ClientRequestArgs {
  readonly dial?: () => Promise<Socket>;
}

/** Keeps connections for each route, and makes new ones through the agent's port. */
class Pool extends Agent {
  override createConnection(
    { dial }: Dialling,
    done: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    dial?.().then((socket) => done(null, socket), done as (error: unknown) => void);
  }
}

/** Carries requests to actors, and their answers back. */
export class Forwarder {
  readonly #parking: Parking;
  readonly #pool = new Pool({ keepAlive: true, timeout: POOLED_MS_MAX, maxFreeSockets: POOLED_MAX });

  constructor(parking: Parking) {
    this.#parking = parking;
  }

  /** Resolves once the answer has been sent, or the connection has changed its protocol. */
  async forward(route: Route, exchange: Exchange, changes: HeaderChanges = {}): Promise<void> {
    const { request } = exchange;
    const { socket } = request;
    const abort = new AbortController();
    const callerLeft = (): void => abort.abort();
    // Node closes the socket of a caller who has finished sending, but not once it has asked for an upgrade.
    socket.setMaxListeners(0).once("close", callerLeft).once("end", callerLeft);
    try {
      for (let repeats = 0; ; repeats++) {
        const { sent, answered } = await this.#parking.park(pathOf(route.actor), abort, () =>
          this.#send(route, exchange, changes, abort.signal),
        );
        const repeatable = SAFE_METHODS.has(request.method ?? "") && !hasBody(request);
        const answer = await answered.catch((error: unknown) => {
          if (!repeatable || !sent.reusedSocket || repeats === REPEATS_MAX) throw error;
        });
        if (!answer) continue;
        await deliver(answer, exchange);
        // The workload has answered without reading the whole body.
        if (!sent.writableEnded) sent.destroy();
        return;
      }
    } catch (error) {
      abort.abort();
      throw error;
    } finally {
      socket.off("close", callerLeft).off("end", callerLeft);
      request.unpipe().resume();
    }
  }

  close(): void {
    this.#pool.destroy();
  }

  /** Resolves once the request has a connection. */
  async #send(
    { key, port, entrances }: Route,
    { request, upgrading }: Exchange,
    changes: HeaderChanges,
    signal: AbortSignal,
  ): Promise<{ sent: ClientRequest; answered: Promise<IncomingMessage> }> {
    // Also when a pooled connection is at hand, since the caller may have lost the right to use it.
    const { headers } = await entrances.get(signal);
    const options: Dialling = {
      agent: this.#pool,
      host: key,
      dial: () => entrances.use((entrance) => connectToPort(entrance, port, signal), signal),
      method: request.method,
      path: request.url,
      headers: headersForWorkload(request, upgrading, { ...changes, ...headers }),
      maxHeaderSize: HEADER_BYTES_MAX,
    };
    const sent = sendRequest(options);
    signal.addEventListener("abort", () => sent.destroy());
    const answered = new Promise<IncomingMessage>((resolve, reject) => {
      sent.on("error", reject).once("response", resolve);
      sent.once("close", () => reject(new Error("the connection closed with no answer")));
      if (!upgrading) return;
      sent.once("upgrade", (answer, workload, early) => {
        workload.on("error", () => undefined).unshift(early);
        resolve(answer);
      });
    });
    await Promise.race([once(sent, "socket", { signal }), answered]);
    if (hasBody(request)) request.pipe(sent).flushHeaders();
    else sent.end();
    return { sent, answered };
  }
}

export function hasBody({ headers }: IncomingMessage): boolean {
  return "transfer-encoding" in headers || Number(headers["content-length"] ?? 0) > 0;
}

async function deliver(answer: IncomingMessage, { request, response, upgrading }: Exchange): Promise<void> {
  const { statusCode = 0, headers } = answer;
  const passed = headersForCaller(answer, request);
  if (statusCode === 101 && upgrading && headers.upgrade) {
    const switching = [...passed, "connection", "upgrade", "upgrade", headers.upgrade];
    response.detachSocket(request.socket);
    request.socket.write(headOf("HTTP/1.1 101 Switching Protocols", switching));
    splice(request.socket, answer.socket, () => request.socket.destroy());
    return;
  }
  if (statusCode < 200) throw new Error("the answer has no final status");
  response.writeHead(statusCode, passed);
  // The first part of a stream may be long in coming.
  if (headers["content-length"] === undefined) response.flushHeaders();
  await pipeline(answer, response);
}
