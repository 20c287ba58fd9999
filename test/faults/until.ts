import { setTimeout as sleep } from "node:timers/promises";

/** Far beyond any recovery, so that only what is stuck meets it. */
const WAIT_MS_MAX = 30_000;

export async function until(what: string, holds: () => unknown, intervalMs = 20) {
  const deadline = performance.now() + WAIT_MS_MAX;
  while (!(await holds())) {
    if (performance.now() > deadline) throw new Error(`waited ${WAIT_MS_MAX / 1000} s in vain until ${what}`);
    await sleep(intervalMs);
  }
}
