import { create } from "@bufbuild/protobuf";
import { type Assignment, IdleSandboxSchema, Verb } from "../../../gen/berth/store/v1/store_pb.js";
import { type IdleReport, SandboxGoal } from "../../../gen/berth/v1/agent_pb.js";
import type { View } from "../../ledger/memory.js";
import { actorKey, type Key, present, unscoped } from "../../model/refs.js";
import { isConnected } from "../../model/worker.js";
import { suspendActor } from "../actors/lifecycle.js";
import { announce } from "../actors/status.js";
import { ACTORS, OPERATIONS } from "../actors/tables.js";
import { attachedWorker, type SessionRef } from "../agents/attachment.js";
import type { Ledger } from "../ledger.js";
import { ASSIGNMENTS, WORKERS } from "../workers/tables.js";
import { IDLE_SANDBOXES } from "./tables.js";

/** The agent measures this much of an idle time, and the stored clock the rest. So a busy sandbox writes nothing. */
const MEASURED_BY_AGENT_MS_MAX = 60_000;

export function idleReportMs({ idleSuspendSeconds }: Assignment): number {
  return Math.min(1000 * idleSuspendSeconds, MEASURED_BY_AGENT_MS_MAX);
}

export function reportIdle(ledger: Ledger, session: SessionRef, { sandboxId, idleMs }: IdleReport): void {
  const { worker } = session;
  attachedWorker(ledger, session);
  const key = { scope: worker, name: sandboxId };
  const before = ledger.get(IDLE_SANDBOXES, key);
  if (idleMs === 0 || !ledger.get(ASSIGNMENTS, key)?.idleSuspendSeconds) {
    if (before) ledger.remove(IDLE_SANDBOXES, before);
    return;
  }
  // The later of the two, since the agent's figure includes any time in which the stored clock stood still.
  const sinceMs = Math.max(before?.sinceMs ?? -Infinity, ledger.clock.nowMs - idleMs);
  ledger.put(IDLE_SANDBOXES, create(IdleSandboxSchema, { worker, sandboxId, sinceMs }));
  suspendIfIdle(ledger, key);
}

/** The assignment of a sandbox whose idle time is up, if its agent can be asked to save it now. */
export function dueForSuspend(view: View, key: Key, nowMs: number): Assignment | undefined {
  const [idle, assignment] = [view.get(IDLE_SANDBOXES, key), view.get(ASSIGNMENTS, key)];
  if (!idle || !assignment?.idleSuspendSeconds || assignment.goal !== SandboxGoal.RUNNING) return undefined;
  const due =
    idle.sinceMs + 1000 * assignment.idleSuspendSeconds <= nowMs &&
    !view.get(OPERATIONS, actorKey(present(assignment.booking))) &&
    isConnected(present(view.get(WORKERS, unscoped(key.scope))));
  return due ? assignment : undefined;
}

/** The agent has the last word: it declines the save if a connection has come meanwhile. */
export function suspendIfIdle(ledger: Ledger, key: Key): void {
  const assignment = dueForSuspend(ledger, key, ledger.clock.nowMs);
  if (!assignment) return;
  const actor = present(ledger.get(ACTORS, actorKey(present(assignment.booking))));
  ledger.remove(IDLE_SANDBOXES, present(ledger.get(IDLE_SANDBOXES, key)));
  announce(ledger, "actor idle", actor);
  suspendActor(ledger, actor, Verb.SUSPEND);
  ledger.put(ASSIGNMENTS, { ...present(ledger.get(ASSIGNMENTS, key)), saveOnlyIfIdle: true });
}
