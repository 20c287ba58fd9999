import type { UnaryEndpoint } from "../../api/endpoint.js";
import { isTracing, traced } from "../../tracing/tracing.js";
import type { Arrival } from "../listeners/listener.js";

/** Gives each call a span in its caller's trace. Streams get none, since they last as long as their callers do. */
export function tracedEndpoint(endpoint: UnaryEndpoint<Arrival>, name: string): UnaryEndpoint<Arrival> {
  if (!isTracing()) return endpoint;
  const attributes = { "rpc.method": name };
  return {
    ...endpoint,
    handle: (request, call) =>
      traced(name, { kind: "server", traceparent: call.traceparent, attributes }, () =>
        endpoint.handle(request, call),
      ),
  };
}
