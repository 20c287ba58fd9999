import { Code, ConnectError } from "@connectrpc/connect";
import { isFromBerth, optionOf, systemCodeOf, violationsOf } from "../client/errors.js";
import { handshakeFault } from "../client/handshake.js";
import { messageOf } from "../model/text.js";
import { withHint } from "./hints.js";
import { WaitFailed } from "./waiting/wait-failed.js";

/** What the system's error codes say of a connection that was never made. */
const UNREACHABLE: Readonly<Record<string, string>> = {
  ECONNREFUSED: "connection refused",
  EHOSTUNREACH: "no route to the host",
  ENETUNREACH: "no route to the network",
  ENOTFOUND: "no such host",
  EAI_AGAIN: "the name lookup failed",
};

/** Whether the failure concerns one object only: Berth refused the request, or the wait for it failed. */
export function isRefusal(error: unknown): boolean {
  if (error instanceof WaitFailed) return true;
  const { code } = ConnectError.from(error);
  return isFromBerth(error) && code !== Code.Unavailable && code !== Code.Unauthenticated;
}

/** Whether a request's fields were refused. Unlike other refusals, this one's message does not name the object. */
export function isInvalid(error: unknown): boolean {
  return violationsOf(error).length > 0;
}

/** One line that says what went wrong and what to do about it. */
export function describeFailure(error: unknown, server: string, secure: boolean): string {
  if (!(error instanceof ConnectError)) return messageOf(error);
  if (isFromBerth(error)) {
    return error.code === Code.Unauthenticated
      ? `not authenticated: ${error.rawMessage}. Credentials come from --token-file, or else --cert and --key.`
      : withHint(error.rawMessage, optionOf(error));
  }

  const fault = handshakeFault(error);
  if (fault) return `cannot reach ${server} over TLS: ${fault}.`;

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
      return `no answer from Berth at ${server} (${error.rawMessage}). Check that it is running, ${secure ? "that it speaks TLS" : "that you give --ca if it speaks TLS"}, and that this is its gRPC port, not its HTTP port.`;
  }
}
