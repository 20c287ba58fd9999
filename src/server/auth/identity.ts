import type { NodeIdentity } from "../../api/caller.js";
import { Refusal } from "../../model/refusal.js";

/** What a credential has proved. */
export interface Identity {
  readonly subject: string;
  readonly node?: NodeIdentity;
  /** Infinity if it never does. */
  readonly expiresAtMs: number;
}

export function unauthenticated(message: string): Refusal {
  return new Refusal("UNAUTHENTICATED", message);
}
