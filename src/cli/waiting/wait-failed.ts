/** A wait that timed out or cannot succeed. Like a refusal, it does not stop the command's other names. */
export class WaitFailed extends Error {}

export function timedOut(timeoutMs: number, status: string): WaitFailed {
  return new WaitFailed(`timed out after ${timeoutMs / 1000}s: ${status}`);
}
