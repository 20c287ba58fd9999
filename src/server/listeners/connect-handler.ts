import type { IncomingMessage, RequestListener } from "node:http";
import type { DescMethodServerStreaming, DescMethodUnary, Message } from "@bufbuild/protobuf";
import {
  ConnectError,
  type ConnectRouter,
  createConnectRouter,
  createContextKey,
  createContextValues,
  type HandlerContext,
} from "@connectrpc/connect";
import type { UniversalHandler, UniversalServerRequest } from "@connectrpc/connect/protocol";
import { universalRequestFromNodeRequest, universalResponseToNodeResponse } from "@connectrpc/connect-node";
import { statusOf } from "../../api/status.js";
import { present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { iterableOf, sourceOf } from "../../model/streams.js";
import { COMPRESSIONS, ConnectRequest } from "./connect-request.js";
import type { Arrival, Peer, ServedEndpoint } from "./listener.js";

const RECEIVED = createContextKey<{ request: Message; peer: Peer } | undefined>(undefined);

export function peerOf({ socket, headers }: Pick<IncomingMessage, "socket" | "headers">): Peer {
  return { socket, authorization: headers.authorization };
}

/** Serves the endpoints over Connect and gRPC-Web. HTTP/1.1 cannot carry the bidirectional ones. */
export function connectHandler(
  endpoints: readonly ServedEndpoint[],
  fallback: RequestListener,
): RequestListener {
  const routes = new Map<string, { endpoint: ServedEndpoint; handler: UniversalHandler }>();
  for (const endpoint of endpoints) {
    const router = createConnectRouter({ grpc: false, acceptCompression: COMPRESSIONS });
    route(router, endpoint);
    for (const handler of router.handlers) routes.set(handler.requestPath, { endpoint, handler });
  }
  return (request, response) => {
    const found = routes.get(request.url?.split("?")[0] ?? "");
    if (!found) {
      fallback(request, response);
      return;
    }
    const call = universalRequestFromNodeRequest(request, response, undefined, undefined);
    found
      .handler(screened(found.endpoint, call, peerOf(request)))
      .then((answer) => universalResponseToNodeResponse(answer, response))
      // Connect has turned every failure of the call into an answer, so this one could not be delivered.
      .catch(() => response.destroy());
  };
}

/**
 * Connect has no hook before it inflates and decodes a body. So it is given a body of our own, which
 * authenticates the caller, reads the real request into the call's context, and yields an empty message.
 * Connect answers a refusal from there in the caller's protocol.
 */
function screened(
  endpoint: ServedEndpoint,
  call: UniversalServerRequest,
  peer: Peer,
): UniversalServerRequest {
  const reader = new ConnectRequest(call.header);
  const contextValues = createContextValues();
  async function* body(): AsyncGenerator<Uint8Array> {
    try {
      await endpoint.authenticate?.(peer);
      const request = await reader.read(endpoint.method.input, call.body as AsyncIterable<Uint8Array>);
      contextValues.set(RECEIVED, { request, peer });
    } catch (error) {
      if (error instanceof ConnectError) throw error;
      rethrow(error);
    }
    yield reader.emptyBody;
  }
  return { ...call, header: reader.emptyHeader, body: body(), contextValues };
}

function received({ signal, values, requestHeader }: HandlerContext): [Message, Arrival] {
  const { request, peer } = present(values.get(RECEIVED));
  return [request, { signal, peer, traceparent: requestHeader.get("traceparent") ?? undefined }];
}

function route(router: ConnectRouter, endpoint: ServedEndpoint): void {
  if (endpoint.kind === "unary") {
    router.rpc(endpoint.method as DescMethodUnary, (_, context) =>
      endpoint.handle(...received(context)).catch((error: unknown) => rethrow(error, context.signal)),
    );
  } else if (endpoint.method.methodKind === "server_streaming") {
    router.rpc(endpoint.method as DescMethodServerStreaming, async function* (_, context) {
      const [request, arrival] = received(context);
      try {
        yield* iterableOf(endpoint.handle(sourceOf([request]), arrival));
      } catch (error) {
        rethrow(error, context.signal);
      }
    });
  }
}

function rethrow(error: unknown, signal?: AbortSignal): never {
  // A handler that was cut short has met no bug. The signal's reason says if the caller's deadline has passed.
  if (!(error instanceof Refusal)) signal?.throwIfAborted();
  const { message, code, details } = statusOf(error);
  throw new ConnectError(message, code, undefined, [...details]);
}
