import { create } from "@bufbuild/protobuf";
import { EventLogSchema, LoggedEventSchema } from "../../../gen/berth/store/v1/store_pb.js";
import type { Cause } from "../../model/conditions.js";
import { present, unscoped } from "../../model/refs.js";
import { clip } from "../agents/clip.js";
import type { Ledger, LedgerEvent } from "../ledger.js";
import { SLICE_MAX } from "../slices.js";
import { EVENT_LOGS, eventKey, EVENTS, type Importance, logName } from "./tables.js";

const EVENTS_PER_LOG_MAX = 10_000;
export const EVENT_AGE_MS_MAX = 30 * 24 * 3_600_000;
/** Over the whole ledger. The rest are not kept, so that a busy fleet does not pay for them. */
const ROUTINE_PER_SECOND_MAX = 50;

type Kind = LedgerEvent["kind"] | "actor placed" | "actor queued" | "actor evacuated" | "refused by quota";

/** What is kept, and the word by which the API names it. */
const KEPT: Record<Kind, readonly [word: string, Importance] | undefined> = {
  "actor created": ["created", "routine"],
  "actor updated": ["updated", "routine"],
  "actor queued": ["queued", "routine"],
  "actor placed": ["placed", "routine"],
  // It follows every placement that does not fail.
  "actor resumed": undefined,
  "actor resized": ["resized", "routine"],
  "actor claimed": ["claimed", "routine"],
  "actor checkpointed": ["checkpointed", "routine"],
  "actor forked": ["forked", "routine"],
  "actor idle": ["idle", "routine"],
  "actor paused": ["paused", "routine"],
  "actor suspended": ["suspended", "routine"],
  "actor deleted": ["deleted", "routine"],
  "refused by quota": ["refused by quota", "routine"],
  "actor expired": ["expired", "notable"],
  "actor evacuated": ["evacuated", "notable"],
  "actor reverted": ["reverted", "notable"],
  "actor crashed": ["crashed", "notable"],
  "actor salvaged": ["salvaged", "notable"],
  "actor recovered": ["recovered", "notable"],
  "state lost": ["memory lost", "notable"],
  "salvage failed": ["salvage failed", "notable"],
  "checkpoint failed": ["checkpoint failed", "notable"],
  "operation failed": ["operation failed", "notable"],
  "worker created": ["created", "routine"],
  "worker registered": ["registered", "routine"],
  "agent attached": ["attached", "routine"],
  "agent detached": ["detached", "routine"],
  "worker updated": ["updated", "routine"],
  "worker unbenched": ["unbenched", "routine"],
  "worker retired": ["retired", "notable"],
  "worker restarted": ["restarted", "notable"],
  "worker deleted": ["deleted", "notable"],
  "worker lost": ["lost", "notable"],
  "worker benched": ["benched", "notable"],
  "worker drifted": ["drifted", "notable"],
  "worker low on disk": ["low on disk", "notable"],
};

/** Whom an event is about. */
export interface Subject {
  /** Empty for a worker. */
  readonly atespace: string;
  readonly actor?: string;
  readonly worker?: string;
}

/** `why` is a cause, or only a message. */
export function recordEvent(
  ledger: Ledger,
  kind: Kind,
  { atespace, actor, worker }: Subject,
  why: Cause | string = "",
): void {
  const [word, importance] = KEPT[kind] ?? [];
  if (!importance) return;
  // Some drivers never keep memory, and say so at every suspend.
  const usual = kind === "state lost" && typeof why !== "string" && why.reason === "Unsupported";
  const name = logName(atespace, usual ? "routine" : importance);
  if ((usual || importance === "routine") && !takeRoutineTurn(ledger)) return;

  const { reason, message } = typeof why === "string" ? { reason: "", message: why } : why;
  const { nowMs, events } = ledger.clock;
  ledger.clock = { ...ledger.clock, events: events + 1n };
  const event = {
    sequence: events + 1n,
    time: ledger.time,
    kind: word,
    actor,
    worker,
    reason,
    message: clip(message),
  };
  const log =
    ledger.get(EVENT_LOGS, unscoped(name)) ??
    create(EventLogSchema, { name, first: 1, next: 1, oldestMs: nowMs });
  ledger.put(EVENTS, create(LoggedEventSchema, { log: name, number: log.next, atMs: nowMs, event }));
  const full = log.next - log.first >= EVENTS_PER_LOG_MAX;
  if (full) ledger.remove(EVENTS, create(LoggedEventSchema, { log: name, number: log.first }));
  ledger.put(EVENT_LOGS, { ...log, first: log.first + Number(full), next: log.next + 1 });
}

/** Removes a slice of the events of a log that are too old. */
export function expireEvents(ledger: Ledger, name: string): void {
  const log = ledger.get(EVENT_LOGS, unscoped(name));
  if (!log) return;
  const length = Math.min(SLICE_MAX, log.next - log.first);
  const keys = Array.from({ length }, (_, index) => eventKey(name, log.first + index));
  ledger.need(EVENTS, keys);
  let { first, oldestMs } = log;
  for (const key of keys) {
    const logged = present(ledger.get(EVENTS, key));
    oldestMs = logged.atMs;
    if (oldestMs + EVENT_AGE_MS_MAX > ledger.clock.nowMs) break;
    ledger.remove(EVENTS, logged);
    first++;
  }
  if (first === log.next) ledger.remove(EVENT_LOGS, log);
  else ledger.put(EVENT_LOGS, { ...log, first, oldestMs });
}

function takeRoutineTurn(ledger: Ledger): boolean {
  const routineSecond = Math.floor(ledger.clock.nowMs / 1000);
  const taken = routineSecond === ledger.clock.routineSecond ? ledger.clock.routineEvents : 0;
  if (taken >= ROUTINE_PER_SECOND_MAX) return false;
  ledger.clock = { ...ledger.clock, routineSecond, routineEvents: taken + 1 };
  return true;
}
