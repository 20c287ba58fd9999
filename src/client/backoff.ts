const FIRST_MS = 100;

/** The pause before a retry, after so many earlier ones. With jitter, so that what failed together does not come back together. */
export function backoffMs(retries: number, ceilingMs: number): number {
  return Math.min(ceilingMs, FIRST_MS * 2 ** retries) * (0.5 + Math.random() / 2);
}
