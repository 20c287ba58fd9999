import { setMaxListeners } from "node:events";
import type { AttachResponse, LocalSnapshot, Sandbox } from "../../../gen/berth/v1/agent_pb.js";
import type { SandboxConnections } from "../access/sandbox-connections.js";
import type { RunningSandbox, SandboxDriver } from "../driver.js";
import type { WorkerEgress } from "../egress/worker-egress.js";
import type { AgentLog, Send } from "../messages.js";
import { answerMeasure, answerOutput, answerSearch, answerStore } from "./requests.js";
import { type RunnerHost, SandboxRunner } from "./sandbox-runner.js";
import { SnapshotKeeper } from "./snapshot-keeper.js";

/** What the server sends at the start of a stream. It is gathered until Synced, and then applied as a whole. */
interface InitialState {
  readonly sandboxes: Map<string, Sandbox>;
  readonly snapshots: Map<string, LocalSnapshot>;
}

/** Makes the worker hold what the server says that it should. It outlives the streams that feed it. */
export class Reconciler {
  readonly #halt = new AbortController();
  readonly #runners = new Map<string, SandboxRunner>();
  /**
   * Sandboxes that the server no longer knows. It may have booked their capacity again, so starts wait until
   * they have stopped.
   */
  readonly #strays = new Set<SandboxRunner>();
  readonly #unknownRuns = new Set<string>();
  readonly #host: RunnerHost;
  readonly #keeper: SnapshotKeeper;
  #send: Send | undefined;
  #initial: InitialState | undefined;

  constructor(
    driver: SandboxDriver,
    log: AgentLog,
    adopted: ReadonlyMap<string, RunningSandbox>,
    egress?: WorkerEgress,
  ) {
    // Every runner that is waiting to retry a stop adds a listener, so there may be many.
    setMaxListeners(0, this.#halt.signal);
    const send: Send = (subject, message) => this.#send?.(subject, message);
    const shared = { log, send, halted: this.#halt.signal };
    this.#host = {
      ...shared,
      driver,
      egress,
      mayStart: () => this.#strays.size === 0,
      gone: (runner) => this.#forget(runner),
    };
    this.#keeper = new SnapshotKeeper(driver.snapshots, {
      ...shared,
      synced: () => this.synced,
      inUse: (uuid) => [...this.#runners.values()].some((runner) => runner.uses(uuid)),
    });
    for (const [id, running] of adopted) this.#runners.set(id, new SandboxRunner(id, this.#host, running));
  }

  get synced(): boolean {
    return this.#send !== undefined && !this.#initial && !this.#halt.signal.aborted;
  }

  get sandboxIds(): string[] {
    return [...this.#runners.values()].filter(({ dismissed }) => !dismissed).map(({ id }) => id);
  }

  connectionsOf(sandboxId: string): SandboxConnections | undefined {
    return this.#runners.get(sandboxId)?.connections;
  }

  connect(send: Send): void {
    this.#send = send;
    this.#initial = { sandboxes: new Map(), snapshots: new Map() };
  }

  disconnect(): void {
    this.#send = undefined;
  }

  /** A kind of message that a newer server has added arrives with no `case`, and is ignored. */
  receive({ case: kind, value }: AttachResponse["message"]): void {
    if (this.#halt.signal.aborted) return;
    const initial = this.#initial;
    switch (kind) {
      case "sandbox":
        if (initial) initial.sandboxes.set(value.id, value);
        else this.#want(value);
        break;
      case "sandboxEnded":
        if (initial) initial.sandboxes.delete(value);
        else this.#runners.get(value)?.dismiss();
        break;
      case "localSnapshot":
        if (!initial) this.#keeper.want(value);
        else if (value.snapshot) initial.snapshots.set(value.snapshot.uuid, value);
        break;
      case "localSnapshotEnded":
        if (initial) initial.snapshots.delete(value);
        else this.#keeper.drop(value);
        break;
      case "synced":
        if (initial) this.#applyInitialState(initial);
        break;
      case "heartbeat":
        this.#keeper.retry();
        break;
      case "sweep":
        this.#keeper.sweep(value);
        break;
      case "output":
        void answerOutput(value, this.#host);
        break;
      case "measure":
        void answerMeasure(value, this.#host);
        break;
      case "search":
        void answerSearch(value, this.#host);
        break;
      case "store":
        void answerStore(value, this.#host);
        break;
      case "welcome": // The session handles these two.
      case "registered":
      case "refused": // The server also sends the state that made it refuse.
      case undefined:
        break;
    }
  }

  /** Stops every sandbox but those named. */
  dismissAll(named: ReadonlyMap<string, Sandbox> = new Map()): void {
    const strays = [...this.#runners.values()].filter(({ id }) => !named.has(id));
    for (const runner of strays) this.#strays.add(runner);
    for (const runner of strays) runner.dismiss();
  }

  /** Calls off the work under way, and leaves the running sandboxes as they are. */
  halt(): void {
    this.#halt.abort();
    this.#keeper.halt();
    for (const runner of this.#runners.values()) {
      runner.interrupt();
      runner.connections?.close();
    }
  }

  /** The server may not know an ended run, as after a backup is restored or a worker deleted. Its files are kept. */
  async #warnOfUnknownRuns(): Promise<void> {
    const { driver, log } = this.#host;
    const ids = (await driver.endedRuns?.list().catch(() => undefined)) ?? [];
    for (const id of ids.filter((each) => !this.#runners.has(each) && !this.#unknownRuns.has(each))) {
      this.#unknownRuns.add(id);
      log.warn(
        `the ledger does not ask for the files of sandbox ${id}; they stay in ${driver.endedRuns?.location ?? ""} until you remove them`,
      );
    }
  }

  #applyInitialState({ sandboxes, snapshots }: InitialState): void {
    this.#keeper.reset(snapshots);
    this.dismissAll(sandboxes);
    for (const sandbox of sandboxes.values()) this.#want(sandbox);
    for (const runner of this.#runners.values()) runner.connections?.reportAgain();
    this.#initial = undefined;
    this.#keeper.collect();
    void this.#warnOfUnknownRuns();
  }

  #want(sandbox: Sandbox): void {
    const runner = this.#runners.get(sandbox.id) ?? new SandboxRunner(sandbox.id, this.#host);
    const before = runner.wanted?.save;
    this.#runners.set(sandbox.id, runner);
    // Keep the snapshot from now on: the sandbox's end may arrive before the LocalSnapshot message that names it.
    if (sandbox.save?.local) this.#keeper.keep(sandbox.save.uuid);
    runner.want(sandbox);
    // A recorded save ends its sandbox. This sandbox is still wanted, so the server never recorded its earlier save.
    if (before?.local && before.uuid !== sandbox.save?.uuid) this.#keeper.drop(before.uuid);
    this.#removeStray(runner);
  }

  #forget(runner: SandboxRunner): void {
    if (this.#runners.get(runner.id) !== runner) return;
    this.#runners.delete(runner.id);
    this.#removeStray(runner);
    if (runner.usedLocalSnapshot) this.#keeper.collect();
  }

  #removeStray(runner: SandboxRunner): void {
    if (!this.#strays.delete(runner) || this.#strays.size > 0) return;
    for (const waiting of this.#runners.values()) waiting.advance();
    void this.#warnOfUnknownRuns();
  }
}
