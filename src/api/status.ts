import { create, type DescMessage, type Message } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import { BadRequestSchema, ErrorInfoSchema } from "../../gen/google/rpc/error_details_pb.js";
import { type Reason, Refusal } from "../model/refusal.js";

const CODES: Record<Reason, Code> = {
  INVALID_ARGUMENT: Code.InvalidArgument,
  UNAUTHENTICATED: Code.Unauthenticated,
  PERMISSION_DENIED: Code.PermissionDenied,
  LIMIT_EXCEEDED: Code.ResourceExhausted,
  ISSUER_UNAVAILABLE: Code.Unavailable,
  NOT_FOUND: Code.NotFound,
  ALREADY_EXISTS: Code.AlreadyExists,
  STALE_VERSION: Code.Aborted,
  SANDBOX_CLASS_MISMATCH: Code.FailedPrecondition,
  WORKER_DRAINING: Code.FailedPrecondition,
  ATESPACE_MISSING: Code.FailedPrecondition,
  ATESPACE_NOT_EMPTY: Code.FailedPrecondition,
  TEMPLATE_MISSING: Code.FailedPrecondition,
  TEMPLATE_IN_USE: Code.FailedPrecondition,
  TEMPLATE_INCOMPATIBLE: Code.FailedPrecondition,
  WRONG_ACTOR_STATE: Code.FailedPrecondition,
  TEMPLATE_HAS_NO_CONTAINER: Code.FailedPrecondition,
  OPERATION_IN_FLIGHT: Code.Aborted,
  OPERATION_FAILED: Code.FailedPrecondition,
  WORKER_DISCONNECTED: Code.FailedPrecondition,
  WORKER_HOSTS_ACTORS: Code.FailedPrecondition,
  TOO_FEW_IDLE_WORKERS: Code.FailedPrecondition,
  AGENT_LACKS_FEATURE: Code.FailedPrecondition,
  AGENT_REPLACED: Code.FailedPrecondition,
  LEDGER_MISMATCH: Code.FailedPrecondition,
  SESSION_ENDED: Code.Unavailable,
  BOOKMARK_EXPIRED: Code.OutOfRange,
  STILL_IN_FLIGHT: Code.Unavailable,
  NO_OUTPUT: Code.FailedPrecondition,
  NO_SECRET_KEY: Code.FailedPrecondition,
  NO_SNAPSHOT: Code.FailedPrecondition,
  NEWER_FILES_UNAVAILABLE: Code.FailedPrecondition,
  QUOTA_EXCEEDED: Code.ResourceExhausted,
  QUEUE_FULL: Code.ResourceExhausted,
  RESIZE_DOES_NOT_FIT: Code.ResourceExhausted,
  FLEET_FULL: Code.ResourceExhausted,
  NO_MATCHING_WORKER: Code.ResourceExhausted,
  NOT_SERVED: Code.Unimplemented,
  STORE_UNAVAILABLE: Code.Unavailable,
  OVERLOADED: Code.Unavailable,
  SHUTTING_DOWN: Code.Unavailable,
  INTERNAL: Code.Internal,
};

/** A failure as both ports send it. */
export interface Status {
  readonly code: Code;
  readonly message: string;
  readonly details: readonly { desc: DescMessage; value: Message }[];
}

export function codeOf(error: unknown): Code {
  return CODES[asRefusal(error).reason];
}

/** `NOT_FOUND` for Code.NotFound: the spelling of gRPC itself. */
export function codeName(code: Code): string {
  return code === Code.Canceled ? "CANCELLED" : Code[code].replace(/\B(?=[A-Z])/g, "_").toUpperCase();
}

export function statusOf(error: unknown): Status {
  const { reason, message, details } = asRefusal(error);
  const detail = details.violations
    ? {
        desc: BadRequestSchema,
        value: create(BadRequestSchema, { fieldViolations: [...details.violations] }),
      }
    : {
        desc: ErrorInfoSchema,
        value: create(ErrorInfoSchema, { reason, domain: "berth", metadata: details.metadata }),
      };
  return { code: CODES[reason], message, details: [detail] };
}

/** Anything else that is thrown is a bug, whose text is for the log and not for the caller. */
function asRefusal(error: unknown): Refusal {
  return error instanceof Refusal
    ? error
    : new Refusal("INTERNAL", "Berth met a bug; the server's log has the details");
}
