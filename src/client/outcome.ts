import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { Control } from "../../gen/ateapi/service_pb.js";
import { WarmPoolService } from "../../gen/berth/v1/warm_pool_pb.js";
import { rpcName } from "../model/rpc-name.js";
import { isFromBerth, reasonOf, systemCodeOf, waitCutShort } from "./errors.js";
import { handshakeFault } from "./handshake.js";
import { READ_ONLY } from "./read-only.js";

/** Only the making of a connection fails with these. */
const NEVER_CONNECTED = new Set(["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"]);

/** A repeat of these joins the operation in flight, or succeeds if that has ended well. */
const JOINING = new Set<DescMethod>([
  Control.method.resumeActor,
  Control.method.suspendActor,
  Control.method.pauseActor,
  WarmPoolService.method.claimActor,
]);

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

/** Whether a call that failed with this error is certain to have changed nothing. */
export function changedNothing(method: DescMethod, error: ConnectError): boolean {
  const reason = reasonOf(error);
  return (
    READ_ONLY.has(rpcName(method)) ||
    reason === "OVERLOADED" ||
    reason === "SHUTTING_DOWN" ||
    reason === "ISSUER_UNAVAILABLE" ||
    handshakeFault(error) !== undefined ||
    NEVER_CONNECTED.has(systemCodeOf(error) ?? "")
  );
}

/** Whether a call that failed with this error can go on waiting for its operation on another replica. */
export function mayRejoin(method: DescMethod, error: ConnectError): boolean {
  return JOINING.has(method) && waitCutShort(error);
}

/** The error of a call that was sent, marked if it leaves the outcome of a write open. */
export function withOutcome(method: DescMethod, error: ConnectError): ConnectError {
  if (!blamesReplica(error) || changedNothing(method, error)) return error;
  // The operation is known to have begun.
  if (reasonOf(error) === "STILL_IN_FLIGHT") return error;
  // A copy, since the calls of a broken connection share one error. An error from Berth itself keeps its message.
  const message = `${error.rawMessage}; the change may or may not have been made`;
  const marked = isFromBerth(error)
    ? error
    : new ConnectError(message, error.code, error.metadata, undefined, error);
  unknownOutcomes.add(marked);
  return marked;
}
