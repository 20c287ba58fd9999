import { once } from "node:events";
import type { Socket } from "node:net";
import { create, type DescMethod, type Message } from "@bufbuild/protobuf";
import { anyPack } from "@bufbuild/protobuf/wkt";
import grpc from "@grpc/grpc-js";
import { StatusSchema } from "../../../gen/google/rpc/status_pb.js";
import type { Endpoint, StreamEndpoint, UnaryEndpoint } from "../../api/endpoint.js";
import { statusOf } from "../../api/status.js";
import { encode } from "../../ledger/encode.js";
import type { Source } from "../../model/streams.js";
import { decodeBinary } from "./decode.js";
import { CALL_ENDED, type Arrival, type Peer } from "./listener.js";

type UnaryCall = grpc.ServerUnaryCall<Buffer, Message>;
type Stream = grpc.ServerDuplexStream<Buffer, Message>;

/** By the name that grpc-js gives their peers. */
export type Sockets = Map<string, Socket>;

/** Has a grpc-js server pass the calls of one RPC to its endpoint. */
export function register(server: grpc.Server, endpoint: Endpoint<Arrival>, sockets: Sockets): void {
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

export function peerOf(socket: Socket | undefined, metadata: grpc.Metadata): Peer {
  return { socket, authorization: metadata.get("authorization")[0]?.toString() };
}

export function pathOf({ parent, name }: DescMethod): string {
  return `/${parent.typeName}/${name}`;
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
      (error: unknown) => stream.cancelled || stream.emit("error", toGrpcStatus(error)),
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

export function toGrpcStatus(error: unknown): grpc.StatusObject {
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
