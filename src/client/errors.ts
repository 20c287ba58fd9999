import { ConnectError } from "@connectrpc/connect";
import { BadRequestSchema, ErrorInfoSchema } from "../../gen/google/rpc/error_details_pb.js";
import type { Violation } from "../model/refusal.js";

export type { Violation };

/** The stable reason of a refusal, such as `FLEET_FULL`. Undefined for any other error. */
export function reasonOf(error: unknown): string | undefined {
  return ConnectError.from(error).findDetails(ErrorInfoSchema)[0]?.reason;
}

/** The result of a read, or undefined if the server has no such object. */
export async function unlessNotFound<Result>(read: Promise<Result>): Promise<Result | undefined> {
  try {
    return await read;
  } catch (error) {
    if (reasonOf(error) === "NOT_FOUND") return undefined;
    throw error;
  }
}

/** The request's field that would lift a refusal, such as `allow_older`. Undefined if there is none. */
export function optionOf(error: unknown): string | undefined {
  return ConnectError.from(error).findDetails(ErrorInfoSchema)[0]?.metadata.option;
}

/** Whether a lifecycle call had begun its operation, and stopped waiting only because its server is stopping. */
export function waitCutShort(error: unknown): boolean {
  const [info] = ConnectError.from(error).findDetails(ErrorInfoSchema);
  return info?.reason === "STILL_IN_FLIGHT" && info.metadata.cause === "SHUTTING_DOWN";
}

/** The fields that an INVALID_ARGUMENT names. Empty for any other error. */
export function violationsOf(error: unknown): Violation[] {
  return ConnectError.from(error)
    .findDetails(BadRequestSchema)
    .flatMap((detail) => detail.fieldViolations)
    .map(({ field, description }) => ({ field, description }));
}

/** Whether Berth itself gave this answer. A broken connection has many codes, but never these details. */
export function isFromBerth(error: unknown): boolean {
  return reasonOf(error) !== undefined || violationsOf(error).length > 0;
}

/** The system's code at the root of an error, such as `ECONNREFUSED`. */
export function systemCodeOf({ cause }: Error): string | undefined {
  if (!(cause instanceof Error)) return undefined;
  const { code } = cause as { code?: unknown };
  return systemCodeOf(cause) ?? (typeof code === "string" ? code : undefined);
}
