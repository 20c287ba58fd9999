import { Code, ConnectError } from "@connectrpc/connect";
import { isFromBerth, reasonOf } from "../../client/errors.js";
import { GatewayRefusal, refusalOf } from "../refusal.js";

// The SDK picks its error by the status: 401 for a key, 429 for a limit and 503 for a service that is busy.
// It reads 404 as "no such sandbox" and 409 as "paused already", so no other fault may have those.

const BY_REASON: Partial<Record<string, number>> = {
  QUOTA_EXCEEDED: 429,
  LIMIT_EXCEEDED: 429,
  TEMPLATE_MISSING: 404,
  OPERATION_FAILED: 500,
};
const BY_CODE: Partial<Record<Code, number>> = {
  [Code.FailedPrecondition]: 400,
  [Code.AlreadyExists]: 400,
  [Code.Internal]: 500,
};

/** The answer to a REST call that has failed. */
export function restRefusalOf(error: unknown): GatewayRefusal {
  if (error instanceof GatewayRefusal) return error;
  if (!(error instanceof ConnectError))
    return new GatewayRefusal(500, "the gateway met a bug; its log has the details", { cause: error });
  const status = isFromBerth(error) && (BY_REASON[reasonOf(error) ?? ""] ?? BY_CODE[error.code]);
  return status ? new GatewayRefusal(status, error.rawMessage) : refusalOf(error);
}

export function notServed(what: string, instead: string): GatewayRefusal {
  return new GatewayRefusal(501, `Berth does not serve ${what}; ${instead}`);
}

/** For `catch`: what does not exist gives undefined, and any other failure is thrown on. */
export function ifNotFound(error: unknown): undefined {
  if (reasonOf(error) === "NOT_FOUND") return undefined;
  throw error;
}
