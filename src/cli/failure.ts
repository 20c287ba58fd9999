import { Code, ConnectError } from "@connectrpc/connect";
import { isFromBerth, systemCodeOf, violationsOf } from "../client/errors.js";
import { inFlags } from "./usage.js";
import { Unmet } from "./waiting/unmet.js";

/** What the system's error codes say of a connection that was never made. */
const UNREACHABLE: Readonly<Record<string, string>> = {
  ECONNREFUSED: "connection refused",
  EHOSTUNREACH: "no route to the host",
  ENETUNREACH: "no route to the network",
  ENOTFOUND: "no such host",
  EAI_AGAIN: "the name lookup failed",
};

/** Whether Berth itself answered "no" to this one request, or a wait for this one object came to nothing. */
export function isRefusal(error: unknown): boolean {
  if (error instanceof Unmet) return true;
  return isFromBerth(error) && ConnectError.from(error).code !== Code.Unavailable;
}

/** Whether a refusal is of a request's fields. Any other names its object. */
export function isInvalid(error: unknown): boolean {
  return violationsOf(error).length > 0;
}

/** One line that says what went wrong and what to do about it. */
export function describeFailure(error: unknown, server: string): string {
  if (!(error instanceof ConnectError)) return error instanceof Error ? error.message : String(error);
  if (isFromBerth(error)) return inFlags(error.rawMessage);

  const unreachable = UNREACHABLE[systemCodeOf(error) ?? ""];
  if (unreachable) {
    return `cannot reach ${server} (${unreachable}). Start a server with 'berth serve', or name one with --server or BERTH_SERVER.`;
  }
  switch (error.code) {
    case Code.DeadlineExceeded:
      return `${server} did not answer in time. A change may still have been made: look before you repeat it.`;
    case Code.ResourceExhausted:
      return error.rawMessage;
    case Code.Unimplemented:
      return `${server} does not serve this call (${error.rawMessage}). Check that it is Berth, and as new as this command.`;
    default:
      return `no answer from Berth at ${server} (${error.rawMessage}). Check that it is running, and that this is its gRPC port, not its HTTP port.`;
  }
}
