import type { IncomingMessage, RequestListener } from "node:http";
import { Readable } from "node:stream";
import type { DescMethodServerStreaming, DescMethodUnary, Message } from "@bufbuild/protobuf";
import { ConnectError, type ConnectRouter, createContextKey, createContextValues } from "@connectrpc/connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import type { Endpoint } from "../../api/endpoint.js";
import { statusOf } from "../../api/status.js";
import { LIMITS } from "../config.js";
import type { Arrival, Peer } from "./listener.js";

const PEER = createContextKey<Peer>({ socket: undefined, authorization: undefined });

export function peerOf({ socket, headers }: Pick<IncomingMessage, "socket" | "headers">): Peer {
  return { socket, authorization: headers.authorization };
}

/** Serves the endpoints over Connect and gRPC-Web. HTTP/1.1 cannot carry the bidirectional ones. */
export function connectHandler(
  endpoints: readonly Endpoint<Arrival>[],
  fallback: RequestListener,
): RequestListener {
  return connectNodeAdapter({
    routes: (router) => endpoints.forEach((endpoint) => route(router, endpoint)),
    fallback: fallback as Parameters<typeof connectNodeAdapter>[0]["fallback"],
    grpc: false,
    readMaxBytes: LIMITS.messageBytes,
    contextValues: (request) => createContextValues().set(PEER, peerOf(request)),
    jsonOptions: { ignoreUnknownFields: false },
  });
}

function route(router: ConnectRouter, endpoint: Endpoint<Arrival>): void {
  if (endpoint.kind === "unary") {
    router.rpc(endpoint.method as DescMethodUnary, (request: Message, { signal, values }) =>
      endpoint.handle(request, { signal, peer: values.get(PEER) }).catch(rethrow),
    );
  } else if (endpoint.method.methodKind === "server_streaming") {
    router.rpc(
      endpoint.method as DescMethodServerStreaming,
      async function* (request: Message, { signal, values }) {
        try {
          yield* endpoint.handle(Readable.from([request]), { signal, peer: values.get(PEER) });
        } catch (error) {
          rethrow(error);
        }
      },
    );
  }
}

function rethrow(error: unknown): never {
  const { message, code, details } = statusOf(error);
  throw new ConnectError(message, code, undefined, [...details]);
}
