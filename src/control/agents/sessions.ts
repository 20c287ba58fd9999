import type { Leftover } from "../../../gen/berth/store/v1/store_pb.js";
import type { AttachRequest, Hello } from "../../../gen/berth/v1/agent_pb.js";
import {
  agreeOnLedger,
  attach,
  endSession,
  noteDrift,
  sessionOver,
  type SessionRef,
  whyEnded,
} from "../../domain/agents/attachment.js";
import {
  reportProgress,
  reportResize,
  reportSandbox,
  reportSwept,
  reportUpload,
} from "../../domain/agents/reports.js";
import { reportOutput, reportSearch } from "../../domain/agents/requests.js";
import type { Decision, Ledger } from "../../domain/ledger.js";
import type { Commit } from "../../ledger/codec.js";
import type { Follower } from "../../ledger/mirror.js";
import { shuttingDown, type Writer } from "../../ledger/writer.js";
import { type Key, metadataOf, present, unscoped } from "../../model/refs.js";
import { invalid, Refusal } from "../../model/refusal.js";
import type { Fleet } from "../../scheduler/fleet.js";
import { Gate } from "../gate.js";
import { Rush } from "./reconnect-storm.js";
import { AgentSession, type ToAgent } from "./session.js";

/** The agents' share of the write queue, so that calls are still served while a whole fleet reconnects. */
const AGENT_DECISIONS_AT_ONCE_MAX = 1024;
/** For each snapshot store, in one round of asking again. */
const LEFTOVERS_RESENT_MAX = 1000;

/** Throws unless the caller may speak for the worker that its Hello names. */
type Admit = (ledger: Ledger, hello: Hello) => void;

/** The agent streams that this server holds. It turns their messages into decisions, and commits into theirs. */
export class AgentSessions implements Follower {
  readonly rush = new Rush();
  readonly #writer: Writer;
  readonly #replica: string;
  readonly #heartbeatMs: number;
  readonly #gate = new Gate(AGENT_DECISIONS_AT_ONCE_MAX);
  readonly #all = new Set<AgentSession>();
  /** Those that have been welcomed, by worker and by snapshot store. */
  readonly #byWorker = new Map<string, AgentSession>();
  readonly #byStore = new Map<string, Set<AgentSession>>();
  /** Set when the store may show a session of this server that has ended. */
  #detachFailed = false;
  #closed = false;

  constructor(writer: Writer, replica: string, heartbeatMs: number) {
    this.#writer = writer;
    this.#replica = replica;
    this.#heartbeatMs = heartbeatMs;
  }

  get attached(): number {
    return this.#byWorker.size;
  }

  serve(requests: AsyncIterable<AttachRequest>, signal: AbortSignal, admit: Admit): AsyncIterable<ToAgent> {
    if (this.#closed) throw shuttingDown();
    const session = new AgentSession(this.#heartbeatMs, (ended, why) => this.#forget(ended, why));
    this.#all.add(session);
    const hungUp = (): void => session.end(new Refusal("SESSION_ENDED", "the agent's stream closed"));
    signal.addEventListener("abort", hungUp);
    this.#listen(session, requests, admit).then(hungUp, (error: unknown) => session.end(error as Error));
    return session.outbox;
  }

  committed({ changes }: Commit, fleet: Fleet): void {
    if (this.#byWorker.size === 0) return;
    for (const { table, key, record, deleted } of changes) {
      if (table === "assignments" || table === "ended_runs")
        this.#byWorker.get(key.scope)?.sendSandbox(key.name, fleet);
      else if (table === "holdings") this.#byWorker.get(key.scope)?.sendHolding(record, deleted);
      else if (table === "questions" && !deleted) this.#byWorker.get(key.scope)?.sendQuestion(record);
      else if (table === "leftovers" && !deleted) this.#sweeperFor(record)?.sendLeftover(record);
      else if (table === "workers") stillCurrent(this.#byWorker.get(key.name), fleet);
    }
  }

  /** A new stream starts from the full state, so that is all the healing needed. */
  reloaded(): void {
    for (const session of this.#byWorker.values()) session.end(sessionOver());
  }

  /** Ends, in the store, the sessions that ended while it could not be told. */
  async retryDetaches(): Promise<void> {
    if (!this.#detachFailed) return;
    this.#detachFailed = false;
    const workers = await this.#writer.look((fleet) => fleet.all("workers"));
    const open = new Set(Array.from(this.#all, ({ id }) => id));
    for (const { metadata, status } of workers) {
      if (status?.agent?.replica !== this.#replica || open.has(status.agent.session)) continue;
      this.#detach({ id: status.agent.session, worker: present(metadata).name }, "the agent's stream ended");
    }
  }

  /** Hands out the sweeps whose first agent was away, or failed. */
  resendLeftovers(fleet: Fleet, stores: Iterable<string> = this.#byStore.keys()): void {
    for (const store of stores) {
      for (const leftover of fleet.inScope("leftovers", store).slice(0, LEFTOVERS_RESENT_MAX)) {
        this.#sweeperFor({ ...leftover, worker: "" })?.sendLeftover(leftover);
      }
    }
  }

  /** Ends every stream. Their workers are detached together, by the end of this server's lease. */
  close(): void {
    this.#closed = true;
    for (const session of this.#all) session.end(shuttingDown());
  }

  async #listen(session: AgentSession, requests: AsyncIterable<AttachRequest>, admit: Admit): Promise<void> {
    for await (const { message } of requests) {
      if (session.ended) return;
      session.heard();
      if ((message.case === "hello") !== (session.hello === undefined)) {
        throw invalid([
          { field: "hello", description: "must be the first message of a stream, and no other" },
        ]);
      }
      session.throttled = true;
      await (message.case === "hello"
        ? this.#attach(session, message.value, admit)
        : this.#handle(session, message));
      session.throttled = false;
    }
  }

  async #handle(session: AgentSession, { case: kind, value }: AttachRequest["message"]): Promise<void> {
    if (kind === "sandbox") {
      await this.#report(
        session,
        (ledger) => reportSandbox(ledger, session, value),
        value.id,
        session.actorsOf(value.id),
      );
    } else if (kind === "upload") {
      await this.#report(session, (ledger) => reportUpload(ledger, session, value), value.snapshotUuid);
    } else if (kind === "resize") {
      await this.#report(
        session,
        (ledger) => reportResize(ledger, session, value),
        value.sandboxId,
        session.actorsOf(value.sandboxId),
      );
    } else if (kind === "output") {
      await this.#report(session, (ledger) => reportOutput(ledger, session, value));
    } else if (kind === "search") {
      await this.#report(session, (ledger) => reportSearch(ledger, session, value));
    } else if (kind === "progress") {
      await this.#report(
        session,
        (ledger) => reportProgress(ledger, session, value),
        "",
        session.actorsOf(value.subject),
      );
    } else if (kind === "swept") {
      await this.#report(session, (ledger) => reportSwept(ledger, session, value));
    } else if (kind === "heartbeat") {
      const drift = session.compare(value.sandboxIds);
      if (drift !== undefined) await this.#report(session, (ledger) => noteDrift(ledger, session, drift));
    }
  }

  async #attach(session: AgentSession, hello: Hello, admit: Admit): Promise<void> {
    // From here on the session's end is recorded. The gate keeps that behind the attach.
    session.hello = hello;
    const ledgerId = await this.#decide((ledger) => {
      const agreed = agreeOnLedger(ledger, hello);
      admit(ledger, hello);
      attach(ledger, hello, session.id, this.#replica);
      return agreed;
    });
    if (hello.incarnation > 0n) this.rush.cameBack(hello.worker);
    await this.#writer.look((fleet) => {
      if (session.ended || !stillCurrent(session, fleet)) return;
      const worker = present(fleet.get("workers", unscoped(hello.worker)));
      this.#byWorker.set(hello.worker, session);
      this.#byStore.set(
        session.store,
        (this.#byStore.get(session.store) ?? new Set<AgentSession>()).add(session),
      );
      session.open(metadataOf(worker).uid, present(worker.status?.agent).incarnation, ledgerId, fleet);
      if (this.#byStore.get(session.store)?.size === 1) this.resendLeftovers(fleet, [session.store]);
    });
  }

  /**
   * Queues a report without waiting for its commit, so that a worker's reports can share one. If it fails,
   * the stream ends: the agent then attaches again and repeats it.
   */
  async #report(
    session: AgentSession,
    decision: Decision<unknown>,
    subject = "",
    actors: readonly Key[] = [],
  ): Promise<void> {
    await this.#gate.enter();
    void this.#writer
      .decide(decision, actors)
      .then(
        (accepted) => {
          if (accepted === false) session.sendRefusal(subject);
        },
        (error: unknown) => session.end(error as Error),
      )
      .finally(() => this.#gate.leave());
  }

  async #decide<Result>(decision: Decision<Result>): Promise<Result> {
    await this.#gate.enter();
    return this.#writer.decide(decision).finally(() => this.#gate.leave());
  }

  #forget(session: AgentSession, why: Error): void {
    this.#all.delete(session);
    if (this.#byWorker.get(session.worker) === session) this.#byWorker.delete(session.worker);
    const peers = this.#byStore.get(session.store);
    if (peers?.delete(session) && peers.size === 0) this.#byStore.delete(session.store);
    if (session.hello && !this.#closed)
      this.#detach(session, why instanceof Refusal ? why.message : "the agent's stream broke");
  }

  #detach(session: SessionRef, why: string): void {
    this.#decide((ledger) => endSession(ledger, session, why)).catch(() => (this.#detachFailed = true));
  }

  #sweeperFor({ store, worker, features }: Leftover): AgentSession | undefined {
    const sessions = this.#byStore.get(store);
    if (!worker) return sessions && nextInTurn(sessions, features);
    const preferred = this.#byWorker.get(worker);
    return preferred?.store === store && preferred.has(features) ? preferred : undefined;
  }
}

/** Ends a session that no longer speaks for its worker. */
function stillCurrent(session: AgentSession | undefined, fleet: Fleet): boolean {
  if (!session) return false;
  const worker = fleet.get("workers", unscoped(session.worker));
  if (worker?.status?.agent?.session === session.id) return true;
  session.end(whyEnded(session.worker, worker, present(session.hello).processId));
  return false;
}

function nextInTurn(sessions: Set<AgentSession>, features: readonly string[]): AgentSession | undefined {
  for (const session of sessions) {
    if (!session.has(features)) continue;
    sessions.delete(session);
    sessions.add(session);
    return session;
  }
  return undefined;
}
