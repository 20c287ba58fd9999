import type { RequestListener } from "node:http";
import { Readable } from "node:stream";
import type { DescMethodServerStreaming, DescMethodUnary, Message } from "@bufbuild/protobuf";
import { ConnectError, type ConnectRouter } from "@connectrpc/connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import type { Endpoint } from "../api/endpoint.js";
import { statusOf } from "../api/status.js";
import { MESSAGE_BYTES_MAX } from "./config.js";

/** Serves the endpoints over Connect and gRPC-Web. HTTP/1.1 cannot carry the bidirectional ones. */
export function connectHandler(endpoints: readonly Endpoint[], fallback: RequestListener): RequestListener {
  return connectNodeAdapter({
    routes: (router) => endpoints.forEach((endpoint) => route(router, endpoint)),
    fallback: fallback as Parameters<typeof connectNodeAdapter>[0]["fallback"],
    grpc: false,
    readMaxBytes: MESSAGE_BYTES_MAX,
    jsonOptions: { ignoreUnknownFields: false },
  });
}

function route(router: ConnectRouter, endpoint: Endpoint): void {
  if (endpoint.kind === "unary") {
    router.rpc(endpoint.method as DescMethodUnary, (request: Message, { signal }) =>
      endpoint.handle(request, { signal }).catch(rethrow),
    );
  } else if (endpoint.method.methodKind === "server_streaming") {
    router.rpc(endpoint.method as DescMethodServerStreaming, async function* (request: Message, { signal }) {
      try {
        yield* endpoint.handle(Readable.from([request]), { signal });
      } catch (error) {
        rethrow(error);
      }
    });
  }
}

function rethrow(error: unknown): never {
  const { message, code, details } = statusOf(error);
  throw new ConnectError(message, code, undefined, [...details]);
}
