import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { QuestionSchema } from "../../../gen/berth/store/v1/store_pb.js";
import type {
  MeasureReport,
  MeasureRequestSchema,
  OutputReport,
  SnapshotSearchReport,
  StoreReport,
  StoreRequestSchema,
} from "../../../gen/berth/v1/agent_pb.js";
import { durableSnapshot, stateOf } from "../../model/actor.js";
import { type Key, metadataOf, pathOf, unscoped } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { isConnected } from "../../model/worker.js";
import { putOff } from "../actors/operations.js";
import type { Ledger } from "../ledger.js";
import { snapshotRef } from "../snapshots/snapshots.js";
import { assignmentKeyOf, workerNamed } from "../workers/assignments.js";
import { WORKERS } from "../workers/tables.js";
import { attachedWorker, type SessionRef } from "./attachment.js";
import { AGENT_REQUESTS } from "./tables.js";

// A request to an agent goes through the store, because its stream may be on any replica. The answer comes
// back as the last value of the row, in the change that deletes it.

export const ANSWER_MS_MAX = 10_000;
const REQUESTS_PER_WORKER_MAX = 64;

export function askForOutput(ledger: Ledger, actor: Actor, id: string, maxBytes: number): void {
  const path = pathOf(metadataOf(actor));
  const placed = assignmentKeyOf(actor);
  if (!placed) {
    const state = ActorState[stateOf(actor)];
    throw new Refusal(
      "WRONG_ACTOR_STATE",
      `actor ${path} is ${state}, and output is kept only while it runs; resume it first`,
      { metadata: { state } },
    );
  }
  const { scope: worker, name: sandboxId } = placed;
  const host = workerNamed(ledger, worker);
  if (!isConnected(host)) {
    const why = host.status?.agent
      ? "whose agent is disconnected; retry when it is back"
      : "which has no agent; ask whoever started it";
    throw new Refusal("WORKER_DISCONNECTED", `actor ${path} is on worker ${worker}, ${why}`);
  }
  ask(ledger, worker, ANSWER_MS_MAX, { request: { id, sandboxId, maxBytes } });
}

/** The agent reads every snapshot through, so it gets as long as for a save. */
export function askForSnapshots(ledger: Ledger, worker: string, actor: Actor, id: string): void {
  const last = durableSnapshot(actor);
  const borrowed = last?.writerUid
    ? snapshotRef(last.uuid, last.generation, false, last.fidelity, last.writerUid)
    : undefined;
  ask(ledger, worker, ledger.settings.operationTimeoutMs, {
    search: { id, actorUid: metadataOf(actor).uid, borrowed },
  });
}

export function askStore(
  ledger: Ledger,
  worker: string,
  store: MessageInitShape<typeof StoreRequestSchema>,
): void {
  ask(ledger, worker, ledger.settings.operationTimeoutMs, { store });
}

export function askToMeasure(
  ledger: Ledger,
  worker: string,
  measure: MessageInitShape<typeof MeasureRequestSchema>,
): void {
  // The worker may have gone since the caller looked.
  if (ledger.get(WORKERS, unscoped(worker))) ask(ledger, worker, ANSWER_MS_MAX, { measure });
}

/** Gives a search that has read more bytes its whole allowance again. */
export function extendSearch(ledger: Ledger, key: Key): void {
  const asked = ledger.get(AGENT_REQUESTS, key);
  const later = asked?.search && putOff(asked, ledger.clock.nowMs + ledger.settings.operationTimeoutMs);
  if (later) ledger.put(AGENT_REQUESTS, later);
}

function ask(
  ledger: Ledger,
  worker: string,
  allowanceMs: number,
  { request, search, store, measure }: MessageInitShape<typeof QuestionSchema>,
): void {
  if (ledger.count(AGENT_REQUESTS, worker) >= REQUESTS_PER_WORKER_MAX) {
    throw new Refusal(
      "OVERLOADED",
      `the agent of worker ${worker} has ${REQUESTS_PER_WORKER_MAX} questions open; retry with backoff`,
    );
  }
  const dueMs = ledger.clock.nowMs + allowanceMs;
  ledger.put(AGENT_REQUESTS, create(QuestionSchema, { worker, dueMs, request, search, store, measure }));
}

export function reportOutput(ledger: Ledger, session: SessionRef, report: OutputReport): void {
  attachedWorker(ledger, session);
  const asked = ledger.get(AGENT_REQUESTS, { scope: session.worker, name: report.id });
  if (!asked?.request) return;
  ledger.remove(AGENT_REQUESTS, {
    ...asked,
    answer: { ...report, output: report.output.slice(-asked.request.maxBytes) },
  });
}

export function reportSearch(ledger: Ledger, session: SessionRef, found: SnapshotSearchReport): void {
  attachedWorker(ledger, session);
  const asked = ledger.get(AGENT_REQUESTS, { scope: session.worker, name: found.id });
  if (asked?.search) ledger.remove(AGENT_REQUESTS, { ...asked, found });
}

export function reportStore(ledger: Ledger, session: SessionRef, listed: StoreReport): void {
  attachedWorker(ledger, session);
  const asked = ledger.get(AGENT_REQUESTS, { scope: session.worker, name: listed.id });
  if (asked?.store) ledger.remove(AGENT_REQUESTS, { ...asked, listed });
}

export function reportMeasurements(ledger: Ledger, session: SessionRef, measured: MeasureReport): void {
  attachedWorker(ledger, session);
  const asked = ledger.get(AGENT_REQUESTS, { scope: session.worker, name: measured.id });
  if (asked?.measure) ledger.remove(AGENT_REQUESTS, { ...asked, measured });
}

export function expireRequest(ledger: Ledger, key: Key): void {
  const asked = ledger.get(AGENT_REQUESTS, key);
  if (asked && asked.dueMs <= ledger.clock.nowMs) ledger.remove(AGENT_REQUESTS, asked);
}
