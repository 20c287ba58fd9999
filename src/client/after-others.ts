import { setTimeout as sleep } from "node:timers/promises";
import { backoffMs } from "./backoff.js";
import { reasonOf } from "./errors.js";

const PAUSE_MS_MAX = 2000;

/** Makes a lifecycle call, and makes it again for as long as another operation is in its way. */
export async function afterOtherOperations<Result>(
  operate: () => Promise<Result>,
  waitMsMax: number,
): Promise<Result> {
  const dueMs = performance.now() + waitMsMax;
  for (let retries = 0; ; retries++) {
    try {
      return await operate();
    } catch (error) {
      if (reasonOf(error) !== "OPERATION_IN_FLIGHT" || performance.now() > dueMs) throw error;
    }
    await sleep(backoffMs(retries, PAUSE_MS_MAX));
  }
}
