import type { NodeIdentity } from "../../api/caller.js";
import { Refusal } from "../../model/refusal.js";

/** What a credential has proved. */
export interface Identity {
  readonly subject: string;
  readonly node?: NodeIdentity;
  /** Infinity if the credential never expires. */
  readonly expiresAtMs: number;
}

export function unauthenticated(message: string): Refusal {
  return new Refusal("UNAUTHENTICATED", message);
}
