import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { create, type DescMethod, type Message } from "@bufbuild/protobuf";
import { anyPack } from "@bufbuild/protobuf/wkt";
import grpc from "@grpc/grpc-js";
import { StatusSchema } from "../../../gen/google/rpc/status_pb.js";
import type { Endpoint, StreamEndpoint, UnaryEndpoint } from "../../api/endpoint.js";
import { statusOf } from "../../api/status.js";
import { encode } from "../../ledger/encode.js";
import type { Source } from "../../model/streams.js";
import { listen } from "../../network/address.js";
import { LIMITS } from "../config.js";
import { Admission } from "./admission.js";
import { decodeBinary } from "./decode.js";
import type { Arrival, Listener, Peer, PortOptions, Screened } from "./listener.js";
import { secureServer } from "./tls.js";

type UnaryCall = grpc.ServerUnaryCall<Buffer, Message>;
type Stream = grpc.ServerDuplexStream<Buffer, Message>;

/** By the name that grpc-js gives their peers. */
type Sockets = Map<string, Socket>;

/** Pings find the connections of peers that vanished, which would otherwise keep their streams for ever. */
const KEEPALIVE_MS = 60_000;

/** How fast a connection earns back its right to cancel calls. */
const RESETS_PER_SECOND = 1000;

/** Every call ends in an abort, and one without a reason would make an error with a stack trace each time. */
const CALL_ENDED = new DOMException("the call has ended", "AbortError");

export async function listenGrpc({
  address,
  endpoints,
  tls,
  guarded,
  timeLimits,
}: PortOptions): Promise<Listener> {
  const sockets: Sockets = new Map();
  const byPath = new Map(endpoints.map((endpoint) => [pathOf(endpoint.method), endpoint]));
  const interceptors: grpc.ServerInterceptor[] = [
    (method, call) => limitRequestTime(timeLimits.requestMs, method, call),
    ({ path }, call) => authenticateFirst(byPath.get(path), sockets, call),
  ];
  const server = new grpc.Server({
    "grpc.max_receive_message_length": LIMITS.messageBytes,
    "grpc.max_concurrent_streams": LIMITS.callsPerConnection,
    "grpc.max_connection_idle_ms": timeLimits.idleMs,
    "grpc.enable_channelz": 0,
    "grpc.keepalive_time_ms": KEEPALIVE_MS,
    interceptors: guarded ? interceptors : [],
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

/** Makes its parts on demand, since most calls need neither and each is costly. */
class GrpcArrival implements Arrival {
  #signal: AbortSignal | undefined;

  constructor(
    private readonly call: UnaryCall | Stream,
    private readonly sockets: Sockets,
  ) {}

  get signal(): AbortSignal {
    if (this.call.cancelled) return AbortSignal.abort(CALL_ENDED);
    if (this.#signal) return this.#signal;
    const hangUp = new AbortController();
    this.call.once("cancelled", () => hangUp.abort(CALL_ENDED));
    return (this.#signal = hangUp.signal);
  }

  get traceparent(): string | undefined {
    return this.call.metadata.get("traceparent")[0]?.toString();
  }

  get peer(): Peer {
    return peerOf(this.sockets.get(this.call.getPeer()), this.call.metadata);
  }
}

function peerOf(socket: Socket | undefined, metadata: grpc.Metadata): Peer {
  return { socket, authorization: metadata.get("authorization")[0]?.toString() };
}

function pathOf({ parent, name }: DescMethod): string {
  return `/${parent.typeName}/${name}`;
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

/** grpc-js reads and inflates nothing of a request until its metadata has been passed on. */
function authenticateFirst(
  endpoint: Screened | undefined,
  sockets: Sockets,
  call: grpc.ServerInterceptingCallInterface,
): grpc.ServerInterceptingCall {
  const authenticate = endpoint?.authenticate;
  if (!authenticate) return new grpc.ServerInterceptingCall(call);
  const listener: grpc.ServerListener = {
    onReceiveMetadata(metadata, next) {
      authenticate(peerOf(sockets.get(call.getPeer()), metadata))
        .then(() => next(metadata))
        .catch((error: unknown) => call.sendStatus(toGrpcStatus(error)));
    },
  };
  return new grpc.ServerInterceptingCall(call, { start: (next) => next(listener) });
}

/** A unary handler is not called until its request is whole, so only an interceptor can see one that trickles. */
function limitRequestTime(
  requestMs: number,
  method: { requestStream: boolean },
  call: grpc.ServerInterceptingCallInterface,
): grpc.ServerInterceptingCall {
  const details = `the request took over ${requestMs / 1000} s to arrive, which is the limit`;
  const timer = setTimeout(
    () => call.sendStatus({ code: grpc.status.DEADLINE_EXCEEDED, details }),
    requestMs,
  );
  const listener: grpc.ServerListener = {
    onReceiveMessage(message: unknown, next) {
      if (method.requestStream) clearTimeout(timer);
      next(message);
    },
    onReceiveHalfClose(next) {
      clearTimeout(timer);
      next();
    },
    onCancel: () => clearTimeout(timer),
  };
  return new grpc.ServerInterceptingCall(call, { start: (next) => next(listener) });
}

function register(server: grpc.Server, endpoint: Endpoint<Arrival>, sockets: Sockets): void {
  const { method } = endpoint;
  const serialize = (response: Message): Buffer => encode(method.output, response);
  // Requests are decoded later, because grpc-js would call a malformed one an INTERNAL error.
  const deserialize = (bytes: Buffer): Buffer => bytes;
  // On the wire a server-streaming call is a bidirectional one with a single request.
  const [handler, type] =
    endpoint.kind === "unary"
      ? [unaryHandler(endpoint, sockets), "unary"]
      : [streamHandler(endpoint, sockets), "bidi"];
  server.register(pathOf(method), handler, serialize, deserialize, type);
}

function unaryHandler(
  endpoint: UnaryEndpoint<Arrival>,
  sockets: Sockets,
): grpc.handleUnaryCall<Buffer, Message> {
  const respond = async (call: UnaryCall): Promise<Message> =>
    endpoint.handle(decodeBinary(endpoint.method.input, call.request), new GrpcArrival(call, sockets));
  return (call, callback) => {
    respond(call).then(
      (response) => callback(null, response),
      (error: unknown) => callback(toGrpcStatus(error)),
    );
  };
}

function streamHandler(
  endpoint: StreamEndpoint<Arrival>,
  sockets: Sockets,
): grpc.handleBidiStreamingCall<Buffer, Message> {
  return (stream) => {
    const { signal, peer } = new GrpcArrival(stream, sockets);
    const responses = endpoint.handle(requestsOf(endpoint.method, stream), { signal, peer });
    // Without this wait, grpc-js would buffer without limit for a caller that does not read.
    responses((response) => (stream.write(response) ? undefined : once(stream, "drain", { signal }))).then(
      () => stream.end(),
      (error: unknown) => stream.emit("error", toGrpcStatus(error)),
    );
  };
}

function requestsOf({ input }: DescMethod, stream: Stream): Source<Message> {
  return (sink) =>
    new Promise((resolve, reject) => {
      let taking: Promise<unknown> | undefined;
      stream.on("data", (bytes: Buffer) => {
        try {
          taking = sink(decodeBinary(input, bytes));
        } catch (error) {
          taking = Promise.reject(error as Error);
        }
        if (!taking) return;
        stream.pause();
        taking.then(() => stream.resume(), reject);
      });
      stream.once("end", () => void Promise.resolve(taking).then(() => resolve(), reject));
    });
}

function toGrpcStatus(error: unknown): grpc.StatusObject {
  const { code, message, details } = statusOf(error);
  const status = create(StatusSchema, {
    code,
    message,
    details: details.map(({ desc, value }) => anyPack(desc, value)),
  });
  const metadata = new grpc.Metadata();
  metadata.set("grpc-status-details-bin", encode(StatusSchema, status));
  // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- both libraries use the numbers of gRPC.
  return { code: status.code, details: message, metadata };
}
