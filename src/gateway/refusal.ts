import type { ServerResponse } from "node:http";
import { Code, ConnectError } from "@connectrpc/connect";
import { isFromBerth } from "../client/errors.js";
import { AgentPortError } from "../client/sandbox/agent-port.js";

/** Marks an answer as the gateway's own, and not the workload's. */
export const ERROR_HEADER = "berth-error";

const STATUSES: Partial<Record<Code, number>> = {
  [Code.InvalidArgument]: 400,
  [Code.Unauthenticated]: 401,
  [Code.PermissionDenied]: 403,
  [Code.NotFound]: 404,
};

/** An answer that the gateway gives in place of the workload's. Its message is for the caller. */
export class GatewayRefusal extends Error {
  readonly status: number;

  constructor(status: number, message: string, options?: ErrorOptions) {
    super(message, options);
    this.status = status;
  }
}

/** The caller may be anyone, so a fault whose text names the fleet's addresses is kept as `cause`, for the log. */
export function refusalOf(error: unknown): GatewayRefusal {
  if (error instanceof GatewayRefusal) return error;
  if (error instanceof AgentPortError) {
    if (error.status === 502 || error.status === 503) return new GatewayRefusal(error.status, error.message);
    return new GatewayRefusal(503, "the actor's worker cannot be reached; retry", { cause: error });
  }
  if (!(error instanceof ConnectError))
    return new GatewayRefusal(502, "the workload closed the connection, or did not answer in HTTP");
  if (isFromBerth(error)) return new GatewayRefusal(STATUSES[error.code] ?? 503, error.rawMessage);
  return new GatewayRefusal(503, "the gateway cannot reach Berth's server; retry", { cause: error });
}

/** `asJson` gives it the form that E2B's SDK reads. */
export function sendRefusal(
  response: ServerResponse,
  { status, message }: GatewayRefusal,
  asJson: boolean,
): void {
  // A broken connection is the only way to say that an answer which has begun is not whole.
  if (response.headersSent) return void response.destroy();
  response.writeHead(status, {
    "content-type": asJson ? "application/json" : "text/plain; charset=utf-8",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
    [ERROR_HEADER]: "1",
    ...(status === 401 && { "www-authenticate": "Bearer" }),
  });
  response.end(asJson ? JSON.stringify({ code: status, message }) : `${message}\n`);
}

export function lacksPolicy(): GatewayRefusal {
  return new GatewayRefusal(503, "the server has no policy, so this gateway lets nobody in");
}
