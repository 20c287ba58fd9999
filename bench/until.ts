import { setTimeout as sleep } from "node:timers/promises";

/** Long enough that a slow server is reported as a missed target, and only a stuck one fails. */
const WAIT_MS_MAX = 120_000;

/** Asks until `obstacle` names none, and rejects with the last one if that takes too long. */
export async function untilClear(
  pollMs: number,
  obstacle: () => Promise<string | undefined> | string | undefined,
): Promise<void> {
  const deadline = performance.now() + WAIT_MS_MAX;
  for (let found; (found = await obstacle()) !== undefined; await sleep(pollMs)) {
    if (performance.now() > deadline) throw new Error(found);
  }
}
