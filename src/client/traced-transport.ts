import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import { currentSpan, isTracing, traced } from "../tracing/tracing.js";
import { rpcName } from "../model/rpc-name.js";
import { reasonOf } from "./errors.js";

/** Gives each unary call a span, and tells the server of it. A `traceparent` that the caller has set is its parent. */
export function tracedTransport(transport: Transport): Transport {
  if (!isTracing()) return transport;
  return {
    ...transport,
    unary(method, signal, timeoutMs, header, input, contextValues) {
      const name = rpcName(method);
      const headers = new Headers(header as ConstructorParameters<typeof Headers>[0]);
      const traceparent = headers.get("traceparent") ?? currentSpan()?.traceparent;
      return traced(name, { kind: "client", traceparent, attributes: { "rpc.method": name } }, async () => {
        headers.set("traceparent", currentSpan()?.traceparent ?? "");
        try {
          return await transport.unary(method, signal, timeoutMs, headers, input, contextValues);
        } catch (error) {
          currentSpan()?.fail(reasonOf(error) ?? Code[ConnectError.from(error).code]);
          throw error;
        }
      });
    },
  };
}
