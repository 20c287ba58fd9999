/** The Connect codes that the guest uses, each with its HTTP status. */
const STATUSES = {
  invalid_argument: 400,
  failed_precondition: 400,
  unauthenticated: 401,
  permission_denied: 403,
  not_found: 404,
  already_exists: 409,
  resource_exhausted: 429,
  internal: 500,
  unimplemented: 501,
  deadline_exceeded: 504,
} as const;

type ErrorCode = keyof typeof STATUSES;

const SYSTEM_CODES: Readonly<Record<string, ErrorCode>> = {
  ENOENT: "not_found",
  ESRCH: "not_found",
  ENOTDIR: "invalid_argument",
  EISDIR: "invalid_argument",
  EINVAL: "invalid_argument",
  ELOOP: "invalid_argument",
  ENAMETOOLONG: "invalid_argument",
  ERR_INVALID_ARG_VALUE: "invalid_argument",
  Z_DATA_ERROR: "invalid_argument",
  Z_BUF_ERROR: "invalid_argument",
  EEXIST: "already_exists",
  ENOTEMPTY: "already_exists",
  EACCES: "permission_denied",
  EPERM: "permission_denied",
  EROFS: "permission_denied",
  EAGAIN: "resource_exhausted",
  EMFILE: "resource_exhausted",
  ENOMEM: "resource_exhausted",
};

const INSUFFICIENT_STORAGE = 507;

/** A failure that is sent to the caller. */
export class GuestError extends Error {
  readonly code: ErrorCode;
  readonly status: number;

  constructor(code: ErrorCode, message: string, status: number = STATUSES[code]) {
    super(message);
    this.code = code;
    this.status = status;
  }

  static from(error: unknown): GuestError {
    if (error instanceof GuestError) return error;
    const { code = "", message } = error as NodeJS.ErrnoException;
    if (code === "ENOSPC" || code === "EDQUOT")
      return new GuestError("resource_exhausted", message, INSUFFICIENT_STORAGE);
    return new GuestError(SYSTEM_CODES[code] ?? "internal", message);
  }
}

export function invalid(message: string): GuestError {
  return new GuestError("invalid_argument", message);
}

/** For `catch`: a file that is not there gives undefined, and any other failure is thrown on. */
export function ifMissing(error: unknown): undefined {
  if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
  throw error;
}
