import { createServer, type IncomingMessage, type Server, ServerResponse } from "node:http";
import { createServer as createSecureServer } from "node:https";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { SecureContextOptions } from "node:tls";
import { listen } from "../network/address.js";
import { type Exchange, hasBody, HEADER_BYTES_MAX } from "./forwarder.js";
import { dropHeaders, headOf } from "./headers.js";

/** Twice the requests that may be parked. Each takes a descriptor, and another if it reaches an actor. */
const CONNECTIONS_MAX = 16_384;
/** How long a stop waits for requests in flight. Streams and WebSockets may never end by themselves. */
const DRAIN_MS_MAX = 5000;
/** How often a draining listener closes the connections that have gone idle since. */
const IDLE_SWEEP_MS = 20;
const HANDSHAKE_MS_MAX = 10_000;

const SERVER_OPTIONS = {
  maxHeaderSize: HEADER_BYTES_MAX,
  headersTimeout: 30_000,
  // An upload or a stream takes as long as it takes.
  requestTimeout: 0,
  // Longer than a load balancer keeps an idle connection, so that it never sends into one that is closing.
  keepAliveTimeout: 620_000,
  // A caller whose host has gone must not keep an actor awake for ever.
  keepAlive: true,
  keepAliveInitialDelay: 60_000,
  noDelay: true,
};

/** A certificate and its key, which may be renewed. */
export interface GatewayTls {
  readonly value: SecureContextOptions;
  onChange(listener: (value: SecureContextOptions) => void): void;
}

export interface Listener {
  /** As HOST:PORT. */
  readonly address: string;
  /** Lets the requests in flight finish, for a few seconds at most, and then closes every connection. */
  readonly close: () => Promise<void>;
}

/** Listens for HTTP/1.1, and hands over plain requests and upgrades in one form. */
export async function listenForCallers(
  address: string,
  tls: GatewayTls | undefined,
  handle: (exchange: Exchange) => void,
): Promise<Listener> {
  const server = tls ? secureServer(tls) : createServer(SERVER_OPTIONS);
  const sockets = new Set<Socket>();
  server.maxConnections = CONNECTIONS_MAX;
  server.on("connection", (socket) => {
    if (!sockets.has(socket)) sockets.add(socket.once("close", () => sockets.delete(socket)));
  });
  server.on("request", (request, response) => handle({ request, response, upgrading: false }));
  server.on("upgrade", (request: IncomingMessage, _: Duplex, early: Buffer) => {
    const { socket, method = "", url = "", rawHeaders } = request;
    socket.on("error", () => undefined).unshift(early);
    if (hasBody(request) || request.headers.upgrade === "h2c") {
      // Some clients offer HTTP/2 with every request. Node has left the body unread, so decline and parse it again.
      socket.unshift(headOf(`${method} ${url} HTTP/1.1`, dropHeaders(rawHeaders, ["upgrade"])));
      server.emit(tls ? "secureConnection" : "connection", socket);
    } else {
      const response = lastResponse(request);
      if (response) handle({ request, response, upgrading: true });
    }
  });
  const bound = await listen(server, address, "--gateway-listen");
  // A failed accept, as when descriptors run out, must not end the process.
  server.on("error", () => undefined);

  async function close(): Promise<void> {
    const sweep = setInterval(() => server.closeIdleConnections(), IDLE_SWEEP_MS);
    const deadline = setTimeout(() => sockets.forEach((socket) => socket.destroy()), DRAIN_MS_MAX);
    await new Promise((resolve) => server.close(resolve));
    clearInterval(sweep);
    clearTimeout(deadline);
  }
  return { address: bound, close };
}

function secureServer(tls: GatewayTls): Server {
  const server = createSecureServer({ ...SERVER_OPTIONS, ...tls.value, handshakeTimeout: HANDSHAKE_MS_MAX });
  tls.onChange((options) => server.setSecureContext(options));
  // Node reports a handshake that has timed out, and leaves its socket open.
  return server.on("tlsClientError", (_, socket) => socket.destroy());
}

/** Node gives an upgrade no response, and one is needed if the upgrade is refused. */
function lastResponse(request: IncomingMessage): ServerResponse | undefined {
  const { socket } = request;
  const response = new ServerResponse(request);
  try {
    response.assignSocket(socket);
  } catch {
    // The caller has not waited for the answer to its previous request.
    return void socket.destroy();
  }
  response.shouldKeepAlive = false;
  socket.on("drain", () => response.emit("drain"));
  return response.once("finish", () => socket.destroySoon());
}
