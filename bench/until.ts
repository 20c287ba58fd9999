import { setTimeout as sleep } from "node:timers/promises";

/** Long enough that a slow server is reported as a missed target, and only a stuck one fails. */
const WAIT_MS_MAX = 120_000;

/** Asks until `obstacle` names none, and rejects with the last one if that takes too long. */
export async function untilClear(
  pollMs: number,
  obstacle: () => Promise<string | undefined> | string | undefined,
  waitMsMax = WAIT_MS_MAX,
): Promise<void> {
  const deadline = performance.now() + waitMsMax;
  for (let found; (found = await obstacle()) !== undefined; await sleep(pollMs)) {
    if (performance.now() > deadline) throw new Error(found);
  }
}
