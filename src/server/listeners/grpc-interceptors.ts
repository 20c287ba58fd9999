import grpc from "@grpc/grpc-js";
import { pathOf, peerOf, type Sockets, toGrpcStatus } from "./grpc-calls.js";
import type { Screened, ServedEndpoint } from "./listener.js";

/** What a port that expects strangers does with a call before its request is read. */
export function interceptors(
  endpoints: readonly ServedEndpoint[],
  sockets: Sockets,
  requestMs: number,
): grpc.ServerInterceptor[] {
  const byPath = new Map(endpoints.map((endpoint) => [pathOf(endpoint.method), endpoint]));
  return [
    (method, call) => limitRequestTime(requestMs, method, call),
    ({ path }, call) => authenticateFirst(byPath.get(path), sockets, call),
  ];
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
