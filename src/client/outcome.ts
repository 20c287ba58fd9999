import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { isFromBerth, reasonOf, systemCodeOf } from "./errors.js";
import { handshakeFault } from "./handshake.js";

/** A method that is named otherwise is taken for a write, which is the safe mistake. */
const READ = /^(?:Get|List|Watch|Explain|Check|Summarize|Find|Map)[A-Z]/;
/** Only the making of a connection fails with these. */
const NEVER_CONNECTED = new Set(["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"]);

const unknownOutcomes = new WeakSet<Error>();

/** Whether this is the error of a write that may or may not have been made. Read before repeating it. */
export function outcomeUnknown(error: unknown): boolean {
  return error instanceof Error && unknownOutcomes.has(error);
}

/** Whether the trouble is with one replica or the way to it, and not with the request. */
export function blamesReplica(error: ConnectError): boolean {
  if (isFromBerth(error)) return error.code === Code.Unavailable;
  // A broken connection has many codes, but not those of a message too large or a method unknown.
  return error.code !== Code.ResourceExhausted && error.code !== Code.Unimplemented;
}

/** Whether a call that failed so is certain to have changed nothing. */
export function changedNothing(method: DescMethod, error: ConnectError): boolean {
  const reason = reasonOf(error);
  return (
    READ.test(method.name) ||
    reason === "OVERLOADED" ||
    reason === "SHUTTING_DOWN" ||
    handshakeFault(error) !== undefined ||
    NEVER_CONNECTED.has(systemCodeOf(error) ?? "")
  );
}

/** The error of a call that was sent, marked if it leaves the outcome of a write open. */
export function withOutcome(method: DescMethod, error: ConnectError): ConnectError {
  if (!blamesReplica(error) || changedNothing(method, error)) return error;
  // The operation is known to have begun.
  if (reasonOf(error) === "STILL_IN_FLIGHT") return error;
  // A copy, since the calls of a broken connection share one error. Berth's own words stand.
  const message = `${error.rawMessage}; the change may or may not have been made`;
  const marked = isFromBerth(error)
    ? error
    : new ConnectError(message, error.code, error.metadata, undefined, error);
  unknownOutcomes.add(marked);
  return marked;
}
