import pLimit from "p-limit";
import type { Leftover } from "../../../gen/berth/store/v1/store_pb.js";
import type { AttachRequest, EgressCounts, Hello } from "../../../gen/berth/v1/agent_pb.js";
import {
  agreeOnLedger,
  attach,
  endSession,
  sessionOver,
  type SessionRef,
  whyEnded,
} from "../../domain/agents/attachment.js";
import { keepLease } from "../../domain/agents/leases.js";
import { AGENT_REQUESTS } from "../../domain/agents/tables.js";
import { ENDED_RUNS } from "../../domain/crashes/tables.js";
import { SECRETS } from "../../domain/egress/tables.js";
import { type Berth, command, type Ledger } from "../../domain/ledger.js";
import { CHECKPOINTS, LOCAL_SNAPSHOTS, PENDING_DELETIONS } from "../../domain/snapshots/tables.js";
import { ASSIGNMENTS, WORKERS } from "../../domain/workers/tables.js";
import { type Commit, isChangeOf } from "../../ledger/codec.js";
import type { View } from "../../ledger/memory.js";
import type { Follower } from "../../ledger/mirror.js";
import { shuttingDown } from "../../ledger/refusals.js";
import type { Writer } from "../../ledger/writer.js";
import { metadataOf, present, unscoped } from "../../model/refs.js";
import { invalid, Refusal } from "../../model/refusal.js";
import type { Source } from "../../model/streams.js";
import { ReconnectStorm } from "./reconnect-storm.js";
import { type Report, reportOf } from "./reports.js";
import { AgentSession, type ToAgent } from "./session.js";
import { authoritySeedOf, grantKeyOf } from "../../pki/grants.js";
import { EGRESS } from "../../model/features.js";
import type { SecretKeys } from "../../pki/sealing.js";

/** The agents' share of the write queue, so that calls are still served while a whole fleet reconnects. */
const AGENT_COMMANDS_AT_ONCE_MAX = 1024;
/** For each snapshot store, in one round of asking again. */
const DELETIONS_RESENT_MAX = 1000;

/** Throws unless the caller may speak for the worker that its Hello names. */
type Admit = (ledger: Ledger, hello: Hello) => void;

interface SessionOptions {
  readonly heartbeatMs: number;
  readonly secretKeys: SecretKeys | undefined;
  readonly onEgress: (counts: EgressCounts) => void;
}

/** The agent streams that this server holds. It turns their messages into commands, and commits into messages. */
export class AgentSessions implements Follower {
  readonly storm = new ReconnectStorm();
  readonly #writer: Writer<Berth>;
  readonly #replica: string;
  readonly #options: SessionOptions;
  readonly #limit = pLimit(AGENT_COMMANDS_AT_ONCE_MAX);
  readonly #all = new Set<AgentSession>();
  /** Those that have been welcomed, by worker and by snapshot store. */
  readonly #byWorker = new Map<string, AgentSession>();
  readonly #byStore = new Map<string, Set<AgentSession>>();
  /** Set when the store may show a session of this server that has ended. */
  #detachFailed = false;
  #closed = false;

  constructor(writer: Writer<Berth>, replica: string, options: SessionOptions) {
    this.#writer = writer;
    this.#replica = replica;
    this.#options = options;
  }

  get attached(): number {
    return this.#byWorker.size;
  }

  serve(requests: Source<AttachRequest>, signal: AbortSignal, admit: Admit): Source<ToAgent> {
    return async (send) => {
      if (this.#closed) throw shuttingDown();
      const { heartbeatMs, secretKeys } = this.#options;
      const session = new AgentSession(heartbeatMs, secretKeys, (ended, why) => this.#forget(ended, why));
      this.#all.add(session);
      const hungUp = (): void => session.end(new Refusal("SESSION_ENDED", "the agent's stream closed"));
      signal.addEventListener("abort", hungUp);
      requests((request) => this.#receive(session, request, admit)).then(hungUp, (error: unknown) =>
        session.end(error as Error),
      );
      await session.outbox.sendTo(send);
    };
  }

  committed({ changes }: Commit, view: View): void {
    if (this.#byWorker.size === 0) return;
    for (const change of changes) {
      const { table, key, deleted } = change;
      if (table === ASSIGNMENTS || table === ENDED_RUNS || table === CHECKPOINTS)
        this.#byWorker.get(key.scope)?.sendSandbox(key.name, view);
      else if (isChangeOf(WORKERS, change)) {
        const session = this.#byWorker.get(key.name);
        if (stillCurrent(session, view)) session?.sendRegistration(change.record);
      } else if (isChangeOf(LOCAL_SNAPSHOTS, change))
        this.#byWorker.get(key.scope)?.sendLocalSnapshot(change.record, deleted);
      else if (table === SECRETS) this.#byWorker.forEach((session) => session.resendSecrets(key.scope, view));
      else if (deleted) continue;
      else if (isChangeOf(AGENT_REQUESTS, change)) this.#byWorker.get(key.scope)?.sendRequest(change.record);
      else if (isChangeOf(PENDING_DELETIONS, change))
        this.#sweeperFor(change.record)?.sendDeletion(change.record);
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
    const workers = await this.#writer.look((view) => view.all(WORKERS));
    const open = new Set(Array.from(this.#all, ({ id }) => id));
    for (const { metadata, status } of workers) {
      if (status?.agent?.replica !== this.#replica || open.has(status.agent.session)) continue;
      this.#detach({ id: status.agent.session, worker: present(metadata).name }, "the agent's stream ended");
    }
  }

  /** Hands out the sweeps whose first agent was away, or failed. */
  resendDeletions(view: View, stores: Iterable<string> = this.#byStore.keys()): void {
    for (const store of stores) {
      for (const deletion of view.inScope(PENDING_DELETIONS, store).slice(0, DELETIONS_RESENT_MAX)) {
        this.#sweeperFor({ ...deletion, worker: "" })?.sendDeletion(deletion);
      }
    }
  }

  /** Ends every stream. Their workers are detached together, by the end of this server's lease. */
  close(): void {
    this.#closed = true;
    for (const session of this.#all) session.end(shuttingDown());
  }

  #receive(session: AgentSession, { message }: AttachRequest, admit: Admit): Promise<unknown> | undefined {
    // The stream of an agent that does not read stays open after its session. Throwing stops the reading of it.
    if (session.ended) throw sessionOver();
    session.heard();
    if ((message.case === "hello") !== (session.hello === undefined))
      throw invalid([{ field: "hello", description: "must be the first message of a stream, and no other" }]);
    if (message.case === "heartbeat" && message.value.egress) this.#options.onEgress(message.value.egress);
    const wait =
      message.case === "hello"
        ? this.#attach(session, message.value, admit)
        : this.#queue(session, reportOf(session, message));
    session.throttled = wait !== undefined;
    return wait?.then(() => (session.throttled = false));
  }

  async #attach(session: AgentSession, hello: Hello, admit: Admit): Promise<void> {
    // From here on the session's end is recorded too. Commands keep their order, so that comes after the attach.
    session.hello = hello;
    const { ledgerId, grantSecret } = await this.#run("attach", (ledger) => {
      agreeOnLedger(ledger, hello);
      admit(ledger, hello);
      keepLease(ledger, this.#replica);
      attach(ledger, hello, session.id, this.#replica);
      return ledger.clock;
    });
    this.storm.attached(hello);
    await this.#writer.look((view) => {
      if (session.ended || !stillCurrent(session, view)) return;
      const worker = present(view.get(WORKERS, unscoped(hello.worker)));
      this.#byWorker.set(hello.worker, session);
      this.#byStore.set(
        session.store,
        (this.#byStore.get(session.store) ?? new Set<AgentSession>()).add(session),
      );
      const [{ uid: workerUid }, { incarnation }] = [metadataOf(worker), present(worker.status?.agent)];
      const grantKey = hello.accessAddress ? grantKeyOf(grantSecret, workerUid) : new Uint8Array();
      const authoritySeed = session.has([EGRESS]) ? authoritySeedOf(grantSecret) : new Uint8Array();
      session.open({ workerUid, incarnation, ledgerId, grantKey, authoritySeed }, view);
      if (this.#byStore.get(session.store)?.size === 1) this.resendDeletions(view, [session.store]);
    });
  }

  /**
   * If the agents' share of the queue is full, returns a promise of the report's being queued. It never waits for the
   * commit, so that a worker's reports can share one. If that fails the stream ends, and the agent attaches again and repeats it.
   */
  #queue(session: AgentSession, report: Report | undefined): Promise<void> | undefined {
    if (!report) return undefined;
    const queued = new Promise<void>((resolve) => {
      this.#limit(async () => {
        resolve();
        if ((await this.#writer.run(report)) === false) session.sendRefusal(report.subject ?? "");
      }).catch((error: unknown) => session.end(error as Error));
    });
    return this.#limit.pendingCount > 0 ? queued : undefined;
  }

  #run<Result>(name: string, decide: (ledger: Ledger) => Result): Promise<Result> {
    return this.#limit(() => this.#writer.run(command(name, [], decide)));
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
    this.#run("detach", (ledger) => endSession(ledger, session, why)).catch(
      () => (this.#detachFailed = true),
    );
  }

  #sweeperFor({ store, worker, features }: Leftover): AgentSession | undefined {
    const sessions = this.#byStore.get(store);
    if (!worker) return sessions && nextInTurn(sessions, features);
    const preferred = this.#byWorker.get(worker);
    return preferred?.store === store && preferred.has(features) ? preferred : undefined;
  }
}

/** Ends a session that no longer speaks for its worker. */
function stillCurrent(session: AgentSession | undefined, view: View): boolean {
  if (!session) return false;
  const worker = view.get(WORKERS, unscoped(session.worker));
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
