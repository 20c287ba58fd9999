import { Code, ConnectError } from "@connectrpc/connect";
import { expect } from "vitest";
import { reasonOf, violationsOf } from "../../src/index.js";

/** What a call was refused with. It fails if the call succeeds. */
export async function refusal(call: Promise<unknown>) {
  const error = await call.then(
    () => expect.unreachable("the call succeeded"),
    (error) => error,
  );
  if (!(error instanceof ConnectError)) throw error;
  return {
    code: Code[error.code],
    reason: reasonOf(error),
    message: error.rawMessage,
    violations: violationsOf(error),
  };
}

/** The paths that an INVALID_ARGUMENT names, sorted. Each must come with its rule, and be in the message. */
export async function invalidFields(call: Promise<unknown>) {
  const { code, message, violations } = await refusal(call);
  expect(code, message).toBe("InvalidArgument");
  for (const { field, description } of violations) {
    expect(description).not.toBe("");
    expect(message).toContain(`${field}: ${description}`);
  }
  return [...new Set(violations.map(({ field }) => field))].sort();
}

/** `OK`, or the reason that the call was refused with. */
export function outcome(call: Promise<unknown>) {
  return call.then(
    () => "OK",
    (error) => reasonOf(error) || String(error),
  );
}

/** How often each value occurs. */
export function tally(values: readonly unknown[]) {
  const counts: Record<string, number> = {};
  for (const value of values.map(String)) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}
