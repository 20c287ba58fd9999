import { Code } from "@connectrpc/connect";
import { codeName } from "../../api/status.js";

// How the Connect protocol writes the codes with which the HTTP port refuses a request outside any RPC.

const HTTP_STATUSES: Partial<Record<Code, number>> = {
  [Code.Unauthenticated]: 401,
  [Code.PermissionDenied]: 403,
  [Code.ResourceExhausted]: 429,
  [Code.Unavailable]: 503,
};

export function codeToHttpStatus(code: Code): number {
  return HTTP_STATUSES[code] ?? 500;
}

export function codeToString(code: Code): string {
  return codeName(code).toLowerCase();
}
