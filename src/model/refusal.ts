/** Why a call was refused. These words are part of the API: clients read them from `ErrorInfo.reason`. */
export type Reason =
  | "INVALID_ARGUMENT"
  | "UNAUTHENTICATED"
  | "PERMISSION_DENIED"
  | "LIMIT_EXCEEDED"
  | "ISSUER_UNAVAILABLE"
  | "NOT_FOUND"
  | "ALREADY_EXISTS"
  | "STALE_VERSION"
  | "SANDBOX_CLASS_MISMATCH"
  | "WORKER_DRAINING"
  | "ATESPACE_MISSING"
  | "ATESPACE_NOT_EMPTY"
  | "TEMPLATE_MISSING"
  | "TEMPLATE_IN_USE"
  | "TEMPLATE_INCOMPATIBLE"
  | "WRONG_ACTOR_STATE"
  | "TEMPLATE_HAS_NO_CONTAINER"
  | "OPERATION_IN_FLIGHT"
  | "OPERATION_FAILED"
  | "WORKER_DISCONNECTED"
  | "WORKER_HOSTS_ACTORS"
  | "TOO_FEW_IDLE_WORKERS"
  | "AGENT_LACKS_FEATURE"
  | "AGENT_REPLACED"
  | "LEDGER_MISMATCH"
  | "SESSION_ENDED"
  | "BOOKMARK_EXPIRED"
  | "STILL_IN_FLIGHT"
  | "NO_OUTPUT"
  | "NO_SECRET_KEY"
  | "NO_SNAPSHOT"
  | "NEWER_FILES_UNAVAILABLE"
  | "QUOTA_EXCEEDED"
  | "QUEUE_FULL"
  | "RESIZE_DOES_NOT_FIT"
  | "FLEET_FULL"
  | "NO_MATCHING_WORKER"
  | "NOT_SERVED"
  | "STORE_UNAVAILABLE"
  | "OVERLOADED"
  | "SHUTTING_DOWN"
  | "INTERNAL";

/** A bad field, by its path in the request, and the rule that it breaks. */
export interface Violation {
  readonly field: string;
  readonly description: string;
}

interface Details {
  readonly metadata?: Record<string, string>;
  readonly violations?: readonly Violation[];
}

/** An answer of "no". Its message says what to do next. */
export class Refusal extends Error {
  readonly reason: Reason;
  readonly details: Details;

  constructor(reason: Reason, message: string, details: Details = {}) {
    // Nobody reads a refusal's stack, and capturing one costs more than a placement.
    const depth = Error.stackTraceLimit;
    Error.stackTraceLimit = 0;
    super(message);
    Error.stackTraceLimit = depth;
    this.reason = reason;
    this.details = details;
  }
}

/** The text travels three times in the trailers, and some stock clients take only 8 KiB of those. */
const VIOLATIONS_CHARACTERS_MAX = 1700;

export function invalid(all: readonly Violation[]): Refusal {
  const violations: Violation[] = [];
  let characters = 0;
  for (const violation of all) {
    characters += violation.field.length + violation.description.length + 4;
    if (characters > VIOLATIONS_CHARACTERS_MAX) break;
    violations.push(violation);
  }
  const parts = violations.map(({ field, description }) => `${field}: ${description}`);
  if (all.length > violations.length) parts.push(`and ${all.length - violations.length} more`);
  return new Refusal("INVALID_ARGUMENT", parts.join("; "), { violations });
}
