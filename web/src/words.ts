import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { WorkerStanding } from "../../gen/berth/v1/survey_pb.js";

export type Tone = "good" | "busy" | "quiet" | "warn" | "bad";

/** How the page names one state, in text and in its URL. */
export interface Word<T> {
  readonly value: T;
  readonly slug: string;
  readonly tone: Tone;
}

export type Phase = ActorState | "waiting";

export const STANDINGS: readonly Word<WorkerStanding>[] = [
  { value: WorkerStanding.IDLE, slug: "idle", tone: "good" },
  { value: WorkerStanding.PARTIAL, slug: "partial", tone: "good" },
  { value: WorkerStanding.FULL, slug: "full", tone: "busy" },
  { value: WorkerStanding.NO_SLOTS, slug: "no-slots", tone: "warn" },
  { value: WorkerStanding.BENCHED, slug: "benched", tone: "bad" },
  { value: WorkerStanding.DISCONNECTED, slug: "disconnected", tone: "bad" },
  { value: WorkerStanding.CORDONED, slug: "cordoned", tone: "quiet" },
  { value: WorkerStanding.UNAVAILABLE, slug: "unavailable", tone: "warn" },
  { value: WorkerStanding.DRAINING, slug: "draining", tone: "quiet" },
  { value: WorkerStanding.UNREGISTERED, slug: "unregistered", tone: "warn" },
];

export const PHASES: readonly Word<Phase>[] = [
  { value: ActorState.RUNNING, slug: "running", tone: "good" },
  { value: "waiting", slug: "waiting", tone: "warn" },
  { value: ActorState.CRASHED, slug: "crashed", tone: "bad" },
  { value: ActorState.SUSPENDED, slug: "suspended", tone: "quiet" },
  { value: ActorState.RESUMING, slug: "resuming", tone: "busy" },
  { value: ActorState.SUSPENDING, slug: "suspending", tone: "busy" },
  { value: ActorState.REVERTING, slug: "reverting", tone: "busy" },
  { value: ActorState.DELETING, slug: "deleting", tone: "busy" },
];

/** A value that only a newer server knows is shown as its number. */
export function wordFor<T extends number | string>(words: readonly Word<T>[], value: T): Word<T> {
  return words.find((word) => word.value === value) ?? { value, slug: String(value), tone: "quiet" };
}

export function valueOf<T>(words: readonly Word<T>[], slug: string | undefined): T | undefined {
  return words.find((word) => word.slug === slug)?.value;
}
