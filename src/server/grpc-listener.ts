import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { create, type DescMethod, fromBinary, type Message, toBinary } from "@bufbuild/protobuf";
import { anyPack } from "@bufbuild/protobuf/wkt";
import grpc from "@grpc/grpc-js";
import { StatusSchema } from "../../gen/google/rpc/status_pb.js";
import type { Endpoint, StreamEndpoint, UnaryEndpoint } from "../api/endpoint.js";
import { statusOf } from "../api/status.js";
import { Refusal } from "../domain/refusal.js";
import { inGroups } from "./accept.js";
import { listen } from "./address.js";
import { MESSAGE_BYTES_MAX } from "./config.js";
import type { Listener } from "./listener.js";

type UnaryCall = grpc.ServerUnaryCall<Buffer, Message>;
type Stream = grpc.ServerDuplexStream<Buffer, Message>;

/** Pings find the connections of peers that vanished, which would otherwise keep their streams for ever. */
const KEEPALIVE_MS = 60_000;

export async function listenGrpc(address: string, endpoints: readonly Endpoint[]): Promise<Listener> {
  const server = new grpc.Server({
    "grpc.max_receive_message_length": MESSAGE_BYTES_MAX,
    "grpc.enable_channelz": 0,
    "grpc.keepalive_time_ms": KEEPALIVE_MS,
  });
  for (const endpoint of endpoints) register(server, endpoint);

  // A listener of our own gives the system's error codes, and every socket to cut at the end.
  const injector = server.createConnectionInjector(grpc.ServerCredentials.createInsecure());
  const sockets = new Set<Socket>();
  const admit = inGroups((socket) => injector.injectConnection(socket));
  const acceptor = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.once("close", () => sockets.delete(socket)));
    admit(socket);
  });
  return {
    address: await listen(acceptor, address, "--listen"),
    async drain() {
      acceptor.close();
      await new Promise((resolve) => server.tryShutdown(resolve));
    },
    destroy() {
      server.forceShutdown();
      for (const socket of sockets) socket.destroy();
    },
  };
}

function register(server: grpc.Server, endpoint: Endpoint): void {
  const { method } = endpoint;
  const serialize = (response: Message): Buffer => asBuffer(toBinary(method.output, response));
  // Requests are decoded later, because grpc-js would call a malformed one an INTERNAL error.
  const deserialize = (bytes: Buffer): Buffer => bytes;
  const path = `/${method.parent.typeName}/${method.name}`;
  // On the wire a server-streaming call is a bidirectional one with a single request.
  const [handler, type] =
    endpoint.kind === "unary" ? [unaryHandler(endpoint), "unary"] : [streamHandler(endpoint), "bidi"];
  server.register(path, handler, serialize, deserialize, type);
}

function unaryHandler(endpoint: UnaryEndpoint): grpc.handleUnaryCall<Buffer, Message> {
  const respond = async (call: UnaryCall): Promise<Message> =>
    endpoint.handle(decode(endpoint.method, call.request), {
      // Made on demand, since few calls wait and a signal is costly.
      get signal() {
        return hangUpOf(call);
      },
    });
  return (call, callback) => {
    respond(call).then(
      (response) => callback(null, response),
      (error: unknown) => callback(toGrpcStatus(error)),
    );
  };
}

function streamHandler(endpoint: StreamEndpoint): grpc.handleBidiStreamingCall<Buffer, Message> {
  return (stream) => {
    pump(endpoint, stream).then(
      () => stream.end(),
      (error: unknown) => stream.emit("error", toGrpcStatus(error)),
    );
  };
}

async function pump(endpoint: StreamEndpoint, stream: Stream): Promise<void> {
  const signal = hangUpOf(stream);
  for await (const response of endpoint.handle(requestsOf(endpoint.method, stream), { signal })) {
    // Without this wait, grpc-js would buffer without limit for a caller that does not read.
    if (!stream.write(response)) await once(stream, "drain", { signal });
  }
}

function hangUpOf(call: UnaryCall | Stream): AbortSignal {
  if (call.cancelled) return AbortSignal.abort();
  const hangUp = new AbortController();
  call.once("cancelled", () => hangUp.abort());
  return hangUp.signal;
}

async function* requestsOf(method: DescMethod, stream: Stream): AsyncGenerator<Message> {
  for await (const bytes of stream.iterator({ destroyOnReturn: false }))
    yield decode(method, bytes as Buffer);
}

function decode(method: DescMethod, bytes: Buffer): Message {
  try {
    return fromBinary(method.input, bytes);
  } catch (error) {
    const why = error instanceof Error ? error.message : String(error);
    throw new Refusal("INVALID_ARGUMENT", `the request is not a valid ${method.input.typeName}: ${why}`);
  }
}

function toGrpcStatus(error: unknown): { code: number; details: string; metadata: grpc.Metadata } {
  const { code, message, details } = statusOf(error);
  const status = create(StatusSchema, {
    code,
    message,
    details: details.map(({ desc, value }) => anyPack(desc, value)),
  });
  const metadata = new grpc.Metadata();
  metadata.set("grpc-status-details-bin", asBuffer(toBinary(StatusSchema, status)));
  return { code: status.code, details: message, metadata };
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}
