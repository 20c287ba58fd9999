import { setImmediate } from "node:timers/promises";
import { fromBinary } from "@bufbuild/protobuf";
import { type Clock, ClockSchema } from "../../gen/berth/store/v1/store_pb.js";
import { Refusal } from "../model/refusal.js";
import type { Head, Lock, StoreDriver } from "../store/driver.js";
import { COMMANDS_MAX, type Decided, OpenBatch } from "./batch.js";
import { encodeCommit } from "./codec.js";
import { CommandQueue, type Submission } from "./command-queue.js";
import { type Command, Postponed, type Product, type Rules } from "./command.js";
import { encode } from "./encode.js";
import { fetchRows, type LoadedRows } from "./loaded-rows.js";
import { LogTrimmer } from "./log-trimmer.js";
import type { View } from "./memory.js";
import { type Follower, Mirror } from "./mirror.js";
import { shuttingDown, storeUnavailable } from "./refusals.js";
import { Workspace } from "./workspace.js";

/** The calls in the queue are counted too, but a few large ones could fill the memory first. */
const QUEUED_BYTES_MAX = 64 * 1024 * 1024;
/** Replaying more than this while holding the write lock would keep other servers waiting. */
const LOCKED_REPLAY_REVISIONS_MAX = 5000;
/** A call takes several turns to be read and answered. With a slice of a long job in each, it would wait for them all. */
const EVENT_LOOP_TURNS_BETWEEN_SLICES = 4;

export interface WriterObserver<P extends Product> {
  committed(commands: number, seconds: number): void;
  happened(event: P["event"]): void;
  bug(where: string, error: unknown): void;
  /** Called when the store begins to fail, and with undefined when it has recovered. */
  storeTrouble(error: unknown): void;
}

export interface WriterOptions<P extends Product> {
  readonly rules: Rules<P>;
  readonly settings: P["settings"];
  readonly writeQueueMax: number;
  readonly observer: WriterObserver<P>;
  readonly onMeasured: (measurement: P["measurement"], committed: boolean) => void;
  readonly logRevisionsKept?: number;
  /** Is given each command of `run`, and the function that queues it. */
  readonly aroundCall?: <Result>(
    command: Command<P, Result>,
    submit: (command: Command<P, Result>) => Promise<Result>,
  ) => Promise<Result>;
}

/**
 * The ledger's one entry. Batches of commands, following the log and looks at the memory take turns in its loop,
 * so the order of commits is the only order of events and nothing uncommitted is ever seen.
 */
export class Writer<P extends Product> {
  readonly #driver: StoreDriver;
  readonly #options: WriterOptions<P>;
  readonly #mirror: Mirror<P>;
  readonly #trimmer: LogTrimmer;
  readonly #queue = new CommandQueue<P>();
  readonly #lookers: (() => void)[] = [];
  #followTimer: NodeJS.Timeout | undefined;
  #followDue = false;
  #loop: Promise<void> | undefined;
  #queuedBytes = 0;
  #batchOpen = false;
  #healthy = true;
  #closed = false;

  private constructor(driver: StoreDriver, options: WriterOptions<P>) {
    this.#driver = driver;
    this.#options = options;
    this.#mirror = new Mirror(options.rules, options.settings);
    this.#trimmer = new LogTrimmer(options.logRevisionsKept);
  }

  static async start<P extends Product>(driver: StoreDriver, options: WriterOptions<P>): Promise<Writer<P>> {
    const writer = new Writer(driver, options);
    await writer.#mirror.reload(driver);
    writer.#followTimer = setInterval(() => {
      writer.#followDue = true;
      writer.#wake();
    }, driver.followIntervalMs);
    return writer;
  }

  /** False from any failure of the store until the next commit. */
  get healthy(): boolean {
    return this.#healthy;
  }

  get revision(): number {
    return this.#mirror.head.revision;
  }

  get head(): Head {
    return this.#mirror.head;
  }

  /** How long ago this server last knew that it had seen every commit. */
  get lagMs(): number {
    return performance.now() - this.#mirror.currentAtMs;
  }

  get queued(): number {
    return this.#queue.callers;
  }

  /** Resolves with the command's result once its writes are on disk. */
  run<Result>(command: Command<P, Result>): Promise<Result> {
    const { bytes = 0 } = command;
    if (this.queued >= this.#options.writeQueueMax || this.#queuedBytes + bytes > QUEUED_BYTES_MAX) {
      const message = `the write queue is full (${this.queued} calls) and nothing was changed; retry with backoff`;
      return Promise.reject(new Refusal("OVERLOADED", message));
    }
    const decided =
      this.#options.aroundCall?.(command, (each) => this.#submit(this.#queue.calls, each)) ??
      this.#submit(this.#queue.calls, command);
    this.#queuedBytes += bytes;
    return bytes > 0 ? decided.finally(() => (this.#queuedBytes -= bytes)) : decided;
  }

  /** Goes ahead of the queue, however full. For the lease, which must not lapse because calls are many. */
  runFirst<Result>(command: Command<P, Result>): Promise<Result> {
    return this.#submit(this.#queue.urgent, command);
  }

  /** For work that no caller waits for. However much of it there is, calls do not queue behind it. */
  runInBackground(command: Command<P, void>): Promise<void> {
    return this.#submit(this.#queue.background, command);
  }

  addFollower(follower: Follower): void {
    this.#mirror.followers.push(follower);
  }

  /** Looks at the memory as of the last commit that this server knows. It works while the store does not. */
  async look<Result>(read: (view: View) => Result): Promise<Result> {
    while (this.#batchOpen) await new Promise<void>((resolve) => this.#lookers.push(resolve));
    return read(this.#mirror.memory);
  }

  /** As `look`, once this server has caught up with a revision that it has read from the store. */
  async lookFrom<Result>({ revision }: Head, read: (view: View) => Result): Promise<Result> {
    if (revision > this.revision) await this.run({ name: "catch up", reads: [], decide: () => undefined });
    return this.look(read);
  }

  /** Finishes what is queued and takes no more. */
  async close(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#followTimer);
    await this.#loop;
    this.#queue.rejectAll(shuttingDown);
  }

  #submit<Result>(queue: Submission<P>[], command: Command<P, Result>): Promise<Result> {
    return this.#closed ? Promise.reject(shuttingDown()) : this.#enqueue(queue, command);
  }

  #enqueue<Result>(queue: Submission<P>[], command: Command<P, Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      queue.push({ command, reads: command.reads, resolve: resolve as (result: unknown) => void, reject });
      this.#wake();
    });
  }

  #wake(): void {
    this.#loop ??= this.#runLoop();
  }

  async #runLoop(): Promise<void> {
    do {
      // Even one turn lets every call that has arrived join the batch.
      const turns = this.#queue.background.length > 0 ? EVENT_LOOP_TURNS_BETWEEN_SLICES : 1;
      for (let turn = 0; turn < turns; turn++) await setImmediate();
      this.#queue.promote(this.#mirror.memory);
      const followDue = this.#followDue;
      this.#followDue = false;
      try {
        if (!this.#queue.isEmpty) await this.#writeBatch();
        else if (followDue) await this.#follow();
      } catch (error) {
        this.#setHealth(error);
        // Everyone hears at once, rather than each batch waiting out a failure of its own.
        this.#queue.rejectAll(storeUnavailable);
      }
      this.#queue.promote(this.#mirror.memory);
    } while (!this.#queue.isEmpty);
    this.#loop = undefined;
  }

  async #follow(): Promise<void> {
    const replayed = await this.#mirror.replay(this.#driver, await this.#driver.head());
    if (!replayed) await this.#mirror.reload(this.#driver);
  }

  /** Takes the write lock, with the memory brought up to the last commit. `calls` is how many the batch should take. */
  async #lock(): Promise<{ lock: Lock; clock: Clock; loaded: LoadedRows; calls: number }> {
    for (const lagMax of [LOCKED_REPLAY_REVISIONS_MAX, Infinity]) {
      const loaded: LoadedRows = new Map();
      let calls = COMMANDS_MAX;
      const lock = await this.#driver.lock({
        alongside: (reader) => {
          const first = this.#queue.calls.slice(0, COMMANDS_MAX);
          // Calls that come meanwhile would cost another round trip, and so wait for the next batch.
          calls = first.length;
          return fetchRows(loaded, reader, [...first, ...this.#queue.background.slice(0, COMMANDS_MAX)]);
        },
      });
      let exact = false;
      try {
        const head = await lock.head();
        const clock = fromBinary(ClockSchema, head.clock);
        // Unless another replica had the lock. Many calls came during that wait, and the next batch may wait as long.
        if (head.revision > this.revision) calls = COMMANDS_MAX;
        exact = head.revision - this.revision <= lagMax && (await this.#mirror.replay(lock, head));
        if (exact) return { lock, clock, loaded, calls };
      } finally {
        if (!exact) await lock.release();
      }
      await this.#follow();
    }
    throw new Error("the change log moves on faster than this server can catch up");
  }

  async #writeBatch(): Promise<void> {
    const { observer, onMeasured, rules, settings } = this.#options;
    const start = performance.now();
    const { lock, clock, loaded, calls } = await this.#lock();
    const workspace = new Workspace(this.#mirror.memory, clock, settings, loaded);
    const batch = new OpenBatch(workspace, rules);
    const { mark } = workspace;
    this.#batchOpen = true;
    try {
      await batch.fill(this.#queue.calls, lock, calls);
      await batch.fill(this.#queue.background, lock);
      if (batch.changes.length > 0 || workspace.clock !== clock)
        await this.#commit(lock, batch, workspace.clock);
    } catch (error) {
      // Before any caller hears, since releasing the lock may take long.
      this.#setHealth(error);
      // If the commit did land, the next catch-up finds it in the log.
      workspace.undo(mark);
      // Refusals fail too: they may rest on an earlier command of this batch, which may never have happened.
      for (const { submission } of batch.decided) submission.reject(storeUnavailable());
      for (const measurement of batch.measurements) onMeasured(measurement, false);
      throw error;
    } finally {
      await lock.release();
      this.#batchOpen = false;
      for (const look of this.#lookers.splice(0)) look();
    }
    for (const decided of batch.decided) this.#answer(decided);
    if (batch.changes.length > 0) {
      const { changes, bytes } = batch;
      this.#mirror.advance({ revision: this.revision + changes.length, changes, bytes });
      observer.committed(batch.decided.length, (performance.now() - start) / 1000);
    }
    for (const measurement of batch.measurements) onMeasured(measurement, true);
    for (const event of batch.events) observer.happened(event);
    for (const { name, error } of batch.bugs) observer.bug(name, error);
  }

  #answer({ submission, outcome, continuations }: Decided<P>): void {
    if ("error" in outcome) {
      if (outcome.error instanceof Postponed) this.#queue.postpone(submission, outcome.error);
      else submission.reject(outcome.error);
    } else if (continuations.length === 0) {
      submission.resolve(outcome.result);
    } else {
      const rest = continuations.map((next) => this.#enqueue(this.#queue.background, next));
      submission.resolve(Promise.all(rest).then(() => outcome.result));
    }
  }

  async #commit(lock: Lock, batch: OpenBatch<P>, clock: Clock): Promise<void> {
    const entry =
      batch.rows.length > 0 ? encodeCommit(this.revision + batch.rows.length, batch.rows) : undefined;
    const trimThrough = entry && this.#trimmer.after(entry);
    const head = {
      storeId: this.head.storeId,
      revision: entry?.revision ?? this.revision,
      clock: encode(ClockSchema, clock),
    };
    await lock.commit({ rows: batch.finalRows(), entry, head, trimThrough });
    this.#setHealth(undefined);
  }

  #setHealth(error: unknown): void {
    if (this.#healthy === (error === undefined)) return;
    this.#healthy = error === undefined;
    this.#options.observer.storeTrouble(error);
  }
}
