import type { ControlPlane } from "../control/control-plane.js";
import type { Registration } from "../domain/workers/registration.js";

export type Operation = "create" | "resume" | "suspend" | "pause" | "revert" | "delete" | "resize";
export type ClaimOutcome = "warm" | "cold" | "repeated";
export type RegistrationOutcome = Registration["outcome"] | "class_mismatch" | "not_found" | "error";

export interface ApiObserver {
  registered(outcome: RegistrationOutcome): void;
  claimed(outcome: ClaimOutcome): void;
  classMismatch(worker: string, fixed: string, reported: string): void;
  /** `error` is undefined for a success, and the class for an actor that was never found. */
  operated(operation: Operation, sandboxClass: string | undefined, seconds: number, error: unknown): void;
}

/** What the handlers work with. */
export interface ApiContext extends ControlPlane {
  readonly observer: ApiObserver;
  /** The classes that workers and templates may name. Empty allows any. */
  readonly sandboxClasses: readonly string[];
}
