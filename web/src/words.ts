import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { WorkerStanding } from "../../gen/berth/v1/survey_pb.js";
import { titleText } from "./format.js";

export type Tone = "good" | "busy" | "quiet" | "warn" | "bad";

/** How the page names one state, in text and in its URL. */
export interface Word<T> {
  readonly value: T;
  readonly slug: string;
  /** Given only where it is not the slug. */
  readonly label?: string;
  readonly tone: Tone;
}

export type Phase = ActorState | "waiting";

/** The API's PARTIAL and FULL count slots alone. The page's own two also count cpu, memory and other resources. */
export type Standing = WorkerStanding | "some-room" | "no-room";

/** A worker is shown with exactly one of these. */
export const SHOWN_STANDINGS: readonly Word<Standing>[] = [
  { value: WorkerStanding.IDLE, slug: "idle", tone: "good" },
  { value: "some-room", slug: "some-room", label: "Partial", tone: "good" },
  { value: "no-room", slug: "no-room", label: "Full", tone: "busy" },
  { value: WorkerStanding.NO_SLOTS, slug: "no-slots", tone: "warn" },
  { value: WorkerStanding.BENCHED, slug: "benched", tone: "bad" },
  { value: WorkerStanding.DISCONNECTED, slug: "disconnected", tone: "bad" },
  { value: WorkerStanding.CORDONED, slug: "cordoned", tone: "quiet" },
  { value: WorkerStanding.UNAVAILABLE, slug: "unavailable", tone: "warn" },
  { value: WorkerStanding.DRAINING, slug: "draining", tone: "quiet" },
  { value: WorkerStanding.UNREGISTERED, slug: "unregistered", tone: "warn" },
];

/** What the list of workers can be filtered by. */
export const STANDINGS: readonly Word<Standing>[] = [
  ...SHOWN_STANDINGS,
  { value: WorkerStanding.PARTIAL, slug: "partial", label: "Some slots booked", tone: "good" },
  { value: WorkerStanding.FULL, slug: "full", label: "All slots booked", tone: "busy" },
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

export function labelOf({ slug, label }: Pick<Word<unknown>, "slug" | "label">): string {
  return label ?? titleText(slug);
}

/** The server says FLEET_FULL also of an actor that is too large for the room that is left, when no worker is full. */
export function reasonText(reason: string): string {
  const text = titleText(reason);
  return text === "Fleet full" ? "No room" : text;
}

export function valueOf<T>(words: readonly Word<T>[], slug: string | undefined): T | undefined {
  return words.find((word) => word.slug === slug)?.value;
}
