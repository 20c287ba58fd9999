import type { Worker, WorkerAgent } from "../../../gen/ateapi/worker_pb.js";
import { type Assignment, TimerKind, Verb } from "../../../gen/berth/store/v1/store_pb.js";
import { type Hello, SandboxGoal } from "../../../gen/berth/v1/agent_pb.js";
import { conditionOf, falseBecause, trueBecause, withCondition, without } from "../../model/conditions.js";
import { EGRESS } from "../../model/features.js";
import { actorKey, metadataOf, present, unscoped } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { checkClass } from "../../model/sandbox-class.js";
import { isConnected } from "../../model/worker.js";
import { endSandboxes } from "../actors/endings.js";
import { OPERATIONS } from "../actors/tables.js";
import { command, type Ledger } from "../ledger.js";
import { notFound } from "../objects.js";
import { workerNamed } from "../workers/assignments.js";
import { announceWorker, saveStatus } from "../workers/status.js";
import { WORKERS } from "../workers/tables.js";
import { cancelTimer, setTimer } from "../workers/timers.js";

/** One stream of one agent. */
export interface SessionRef {
  readonly id: string;
  readonly worker: string;
}

/**
 * Gives the ledger an id if it has none, and refuses the agent of another ledger. It comes before any search for the worker,
 * since NOT_FOUND would have the agent stop its sandboxes.
 */
export function agreeOnLedger(ledger: Ledger, hello: Hello): void {
  if (hello.ledgerId && hello.ledgerId !== ledger.clock.ledgerId) throw otherLedger(hello);
  if (!ledger.clock.ledgerId) ledger.clock = { ...ledger.clock, ledgerId: ledger.newUid() };
}

/** Makes a stream the worker's current one, and crashes the started actors that the agent no longer holds. */
export function attach(ledger: Ledger, hello: Hello, session: string, replica: string): Worker {
  const worker = ledger.get(WORKERS, unscoped(hello.worker));
  if (!worker || (hello.workerUid && hello.workerUid !== metadataOf(worker).uid))
    throw workerGone(hello.worker);
  if (hello.sandboxClass) checkClass(worker, hello, []);
  const { agent: before, allocated, conditions } = present(worker.status);
  if (!before && allocated) {
    throw new Refusal(
      "WORKER_HOSTS_ACTORS",
      `worker ${hello.worker} hosts ${allocated.actors} actor(s) that no agent started; suspend them before its first agent attaches`,
    );
  }
  const agent: WorkerAgent = {
    $typeName: "ateapi.WorkerAgent",
    incarnation: incarnationFor(hello, before),
    processId: hello.processId,
    attempt: hello.attempt,
    session,
    replica,
    snapshotStore: hello.snapshotStore,
    benchings: before?.benchings ?? 0,
    features: hello.features,
    accessAddress: hello.accessAddress,
    certificateSha256: hello.certificateSha256,
  };
  if ((hello.accessAddress || hello.features.includes(EGRESS)) && !ledger.clock.grantSecret)
    ledger.clock = { ...ledger.clock, grantSecret: ledger.newUid() + ledger.newUid() };
  const connected = trueBecause("Connected", { reason: "Attached", message: "" });
  const attached = withCondition(without(conditions, "Drifted", "LowOnDisk"), connected, ledger.time);
  saveStatus(ledger, worker, {
    agent,
    conditions: hello.warning
      ? withCondition(attached, trueBecause("Degraded", hello.warning), ledger.time)
      : without(attached, "Degraded"),
  });
  cancelTimer(ledger, hello.worker, TimerKind.LOSE);
  endLostSandboxes(ledger, { id: session, worker: hello.worker }, new Set(hello.sandboxIds));
  return announceWorker(ledger, "agent attached", workerNamed(ledger, hello.worker));
}

/** Counts only for the worker's current stream, since an older one may end after a newer one has attached. */
export function endSession(ledger: Ledger, session: SessionRef, why: string): void {
  const worker = ledger.get(WORKERS, unscoped(session.worker));
  if (worker?.status?.agent?.session === session.id) detach(ledger, worker, why, ledger.clock.nowMs);
}

/** Stops placements on a worker at once, and starts its grace period from `sinceMs`. */
export function detach(ledger: Ledger, worker: Worker, why: string, sinceMs: number): void {
  const { agent, conditions } = present(worker.status);
  const disconnected = falseBecause("Connected", { reason: "Disconnected", message: why });
  saveStatus(ledger, announceWorker(ledger, "agent detached", worker, why), {
    agent: { ...present(agent), session: "", replica: "" },
    conditions: withCondition(without(conditions, "Drifted"), disconnected, ledger.time),
  });
  setTimer(ledger, metadataOf(worker).name, TimerKind.LOSE, sinceMs + ledger.settings.workerGraceMs);
}

/** Its paused actors stay paused: their snapshots are on its disk, and it may yet come back. */
export function loseWorker(ledger: Ledger, worker: Worker): boolean {
  const { name } = metadataOf(worker);
  const message = `worker ${name} was lost: its agent was away for over ${ledger.settings.workerGraceMs / 1000} s`;
  if (conditionOf(worker, "Connected")?.reason !== "Lost") {
    const lost = falseBecause("Connected", { reason: "Lost", message });
    const conditions = withCondition(present(worker.status).conditions, lost, ledger.time);
    saveStatus(ledger, announceWorker(ledger, "worker lost", worker, message), { conditions });
  }
  return endSandboxes(ledger, name, { reason: "WorkerLost", message });
}

/** Records how the agent's sandboxes differ from the ledger's or, given "", that they no longer do. */
export function noteDrift(ledger: Ledger, session: SessionRef, message: string): void {
  const worker = attachedWorker(ledger, session);
  if (message === (conditionOf(worker, "Drifted")?.message ?? "")) return;
  const others = without(present(worker.status).conditions, "Drifted");
  const drifted = trueBecause("Drifted", { reason: "SandboxesDiffer", message });
  saveStatus(ledger, worker, { conditions: message ? withCondition(others, drifted, ledger.time) : others });
  if (message) announceWorker(ledger, "worker drifted", worker, message);
}

/** Records how low the worker is on disk or, given "", that it no longer is. */
export function noteDisk(ledger: Ledger, session: SessionRef, message: string): void {
  const worker = attachedWorker(ledger, session);
  const others = without(present(worker.status).conditions, "LowOnDisk");
  const low = trueBecause("LowOnDisk", { reason: "LowOnDisk", message });
  saveStatus(ledger, worker, { conditions: message ? withCondition(others, low, ledger.time) : others });
  if (message) announceWorker(ledger, "worker low on disk", worker, message);
}

/** The worker, provided that this stream still speaks for it. */
export function attachedWorker(ledger: Ledger, session: SessionRef): Worker {
  const worker = ledger.get(WORKERS, unscoped(session.worker));
  if (worker?.status?.agent?.session !== session.id) throw sessionOver();
  return worker;
}

/** Why a stream of the process `processId` is over, given what its worker has become. */
export function whyEnded(name: string, worker: Worker | undefined, processId: string): Refusal {
  if (!worker) return workerGone(name);
  return isConnected(worker) && worker.status?.agent?.processId !== processId
    ? replaced(name)
    : sessionOver();
}

export function sessionOver(): Refusal {
  return new Refusal("SESSION_ENDED", "this stream no longer speaks for the worker; attach again");
}

function incarnationFor(hello: Hello, current: WorkerAgent | undefined): bigint {
  if (current?.processId === hello.processId) {
    // 1. A Hello is held up in a frozen replica. 2. The agent attaches elsewhere and starts an actor.
    // 3. The replica thaws. Its Hello does not list that actor, and would crash it.
    if (hello.attempt <= current.attempt) throw sessionOver();
    return current.incarnation;
  }
  const latest = current?.incarnation ?? 0n;
  if (hello.incarnation === 0n) return latest + 1n;
  if (hello.incarnation <= latest) throw replaced(hello.worker);
  // The store was restored from a backup that is older than this process.
  return hello.incarnation;
}

/** An agent answers for the other sandboxes that it lacks: it starts them, or reports what became of them. */
function endLostSandboxes(ledger: Ledger, session: SessionRef, held: ReadonlySet<string>): void {
  const { name } = metadataOf(attachedWorker(ledger, session));
  const message = `the agent of worker ${name} came back without the actor's sandbox`;
  const isLost = ({ goal, booking }: Assignment): boolean =>
    goal === SandboxGoal.RUNNING &&
    !held.has(present(booking).sandboxId) &&
    ledger.get(OPERATIONS, actorKey(present(booking)))?.verb !== Verb.RESUME;
  // The agent is welcomed only after the last slice. If this server stops first, the next Hello says it all again.
  if (!endSandboxes(ledger, name, { reason: "SandboxLost", message }, isLost))
    ledger.continueWith(command("end lost sandboxes", [], (later) => endLostSandboxes(later, session, held)));
}

function replaced(worker: string): Refusal {
  return new Refusal(
    "AGENT_REPLACED",
    `a newer agent process has attached to worker ${worker}; this one should exit`,
  );
}

function otherLedger({ worker, ledgerId }: Hello): Refusal {
  return new Refusal(
    "LEDGER_MISMATCH",
    `the agent of worker ${worker} belongs to ledger ${ledgerId}, which is not in this server's database; check the server's --db and the agent's --server`,
  );
}

function workerGone(name: string): Refusal {
  return notFound(WORKERS, { atespace: "", name });
}
