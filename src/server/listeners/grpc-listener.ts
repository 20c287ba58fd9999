import { createServer, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import grpc from "@grpc/grpc-js";
import { listen } from "../../network/address.js";
import { LIMITS } from "../config.js";
import { Admission } from "./admission.js";
import { register, type Sockets } from "./grpc-calls.js";
import { interceptors } from "./grpc-interceptors.js";
import type { Listener, PortOptions } from "./listener.js";
import { secureServer } from "./tls.js";

/** Pings find the connections of peers that vanished, which would otherwise keep their streams for ever. */
const KEEPALIVE_MS = 60_000;

/** How fast a connection earns back its right to cancel calls. */
const RESETS_PER_SECOND = 1000;

export async function listenGrpc({
  address,
  endpoints,
  tls,
  guarded,
  timeLimits,
}: PortOptions): Promise<Listener> {
  const sockets: Sockets = new Map();
  const server = new grpc.Server({
    "grpc.max_receive_message_length": LIMITS.messageBytes,
    "grpc.max_concurrent_streams": LIMITS.callsPerConnection,
    "grpc.max_connection_idle_ms": timeLimits.idleMs,
    "grpc.enable_channelz": 0,
    "grpc.keepalive_time_ms": KEEPALIVE_MS,
    interceptors: guarded ? interceptors(endpoints, sockets, timeLimits.requestMs) : [],
  });
  allowResets(server);
  for (const endpoint of endpoints) register(server, endpoint, sockets);

  // A listener of our own shows each call's certificate, gives the system's error codes, and can cut every socket.
  const injector = server.createConnectionInjector(grpc.ServerCredentials.createInsecure());
  function accept(socket: Socket): void {
    admission.ready(socket);
    const peer = `${socket.remoteAddress ?? ""}:${socket.remotePort ?? ""}`;
    // One remote port can reach two of this host's addresses, and its calls would then share a certificate.
    // A connection that is ready only after the port has closed would never be told to go away.
    if (sockets.has(peer) || !acceptor.listening) {
      socket.destroy();
      return;
    }
    sockets.set(
      peer,
      socket.once("close", () => sockets.delete(peer)),
    );
    injector.injectConnection(socket);
  }
  const secure =
    tls &&
    secureServer(tls, timeLimits.handshakeMs, (options) =>
      createTlsServer({ ...options, ALPNProtocols: ["h2"] }, accept),
    );
  const admission = new Admission({
    handshakeMs: secure && timeLimits.handshakeMs,
    serve: secure ? (socket) => secure.emit("connection", socket) : accept,
  });
  const acceptor = createServer({ noDelay: true }, (socket) => admission.add(socket));
  return {
    address: await listen(acceptor, address, "--listen"),
    async drain() {
      acceptor.close();
      admission.close();
      await new Promise((resolve) => server.tryShutdown(resolve));
      // On Node 24 that returns with calls still open, and cutting their sockets would lose the last answers.
      await Promise.all(
        Array.from(sockets.values(), (socket) => new Promise((resolve) => socket.once("close", resolve))),
      );
    },
    destroy() {
      server.forceShutdown();
      for (const socket of sockets.values()) socket.destroy();
    },
  };
}

/**
 * Lets a client cancel all its calls at once. By default, HTTP/2 drops a connection after a burst of 1,000
 * cancellations. grpc-js has no option for this setting of Node's, and Node 20 ignores it.
 */
function allowResets(server: grpc.Server): void {
  const { commonServerOptions } = server as unknown as { commonServerOptions: object };
  Object.assign(commonServerOptions, {
    streamResetBurst: LIMITS.callsPerConnection,
    streamResetRate: RESETS_PER_SECOND,
  });
}
