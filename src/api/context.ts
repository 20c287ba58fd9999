import type { ControlPlane } from "../control/control-plane.js";
import type { LifecycleObserver } from "../control/lifecycle/operate.js";
import type { Registration } from "../domain/workers/registration.js";

export type RegistrationOutcome = Registration["outcome"] | "class_mismatch" | "not_found" | "error";

export interface ApiObserver extends LifecycleObserver {
  registered(outcome: RegistrationOutcome): void;
  classMismatch(worker: string, fixed: string, reported: string): void;
}

export interface ApiContext extends ControlPlane {
  readonly observer: ApiObserver;
  /** The classes that workers and templates may name. Empty allows any. */
  readonly sandboxClasses: readonly string[];
}

/** The parts of the server that one file of RPCs uses. */
export type Uses<Part extends keyof ApiContext> = Pick<ApiContext, Part>;
