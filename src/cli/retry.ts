import { reasonOf } from "../client/errors.js";
import type { Reason } from "../model/refusal.js";

/** Each is lost only to another caller's change of the same object. */
const TRIES_MAX = 5;

/** Repeats work that reads an object and then changes it, while it is refused for one of these reasons. */
export async function retryOvertaken<Result>(
  reasons: readonly Reason[],
  work: () => Promise<Result>,
): Promise<Result> {
  for (let tries = 1; ; tries++) {
    try {
      return await work();
    } catch (error) {
      if (tries === TRIES_MAX || !reasons.some((reason) => reason === reasonOf(error))) throw error;
    }
  }
}
