/** A wait that ended without what it was for. Like a refusal, it fails one name and not the others. */
export class Unmet extends Error {}

export function timedOut(timeoutMs: number, standing: string): Unmet {
  return new Unmet(`timed out after ${timeoutMs / 1000}s: ${standing}`);
}
