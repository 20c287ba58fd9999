import { reasonOf } from "../client/errors.js";
import type { Reason } from "../model/refusal.js";

/** A try fails only if another caller changed the same object meanwhile, so a few are enough. */
const TRIES_MAX = 5;

/** Repeats work that reads an object and then changes it, while it is refused for one of these reasons. */
export async function retryOnConflict<Result>(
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
