import type { ActorPort } from "../model/gateway-names.js";
import { pathOf } from "../model/refs.js";
import { currentSpan, traced } from "../tracing/tracing.js";
import type { Exchange } from "./forwarder.js";
import { refusalOf } from "./refusal.js";

/** Gives a request a span in its caller's trace. The path is left out, since it may hold a token. */
export function tracedRequest(
  { actor, port }: ActorPort,
  { request, response, upgrading }: Exchange,
  forward: () => Promise<void>,
): Promise<void> {
  const { method = "", headers } = request;
  const attributes = { "http.request.method": method, "berth.actor": pathOf(actor), "berth.port": port };
  const traceparent = headers.traceparent?.toString();
  return traced(`gateway ${method}`, { kind: "server", traceparent, attributes }, async () => {
    const span = currentSpan();
    try {
      await forward();
      span?.annotate({
        "http.response.status_code": upgrading && !response.headersSent ? 101 : response.statusCode,
      });
    } catch (error) {
      span?.fail(String(refusalOf(error).status));
      throw error;
    }
  });
}
