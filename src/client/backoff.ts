const FIRST_MS = 100;

/** An exponential pause before a retry. Its jitter keeps clients that failed together from retrying together. */
export function backoffMs(retries: number, ceilingMs: number): number {
  return Math.min(ceilingMs, FIRST_MS * 2 ** retries) * (0.5 + Math.random() / 2);
}
