import type { Clock } from "../../gen/berth/store/v1/store_pb.js";
import { OPERATIONS } from "../domain/actors/tables.js";
import { endLease, renewLease } from "../domain/agents/leases.js";
import { type Berth, command } from "../domain/ledger.js";
import { RESOURCES } from "../domain/resources.js";
import type { View } from "../ledger/memory.js";
import type { Queries } from "../ledger/queries.js";
import type { Writer } from "../ledger/writer.js";
import type { Activity } from "./activity.js";
import type { AgentSessions } from "./agents/sessions.js";
import { dueExpiries } from "./lifecycle/expiries.js";
import type { Timing } from "./timing.js";
import type { UnmetDemand } from "./unmet-demand.js";
import type { Upkeep } from "./upkeep.js";

const TICKS_BETWEEN_SWEEPS = 10;
/** For each resource. The rest wait for the next tick, so that the queue of background work is bounded. */
const DUE_PER_TICK_MAX = 2000;
/**
 * The most that a lock-out adds to a grace period. A caller that was not authenticated may be anyone, so
 * without a limit a stranger could keep a dead worker's actors from ever being recovered.
 */
const LOCK_OUT_MS_MAX = 3_600_000;

/** Renews this server's lease, which also moves the stored clock, and then does whatever has come due. */
export class Ticker {
  readonly #timer: NodeJS.Timeout;
  /** The stored clock and this process's own, at the last renewal. */
  #last: { stored: Clock; ownMs: number } | undefined;
  /** Agents that were locked out, and how many of those the stored clock has been told of. */
  readonly #lockOuts = { seen: 0, stored: 0 };
  #ticks = 0;
  #renewing = false;
  #working = false;

  constructor(
    private readonly writer: Writer<Berth>,
    private readonly queries: Queries,
    private readonly sessions: AgentSessions,
    private readonly upkeep: Upkeep,
    private readonly activity: Activity,
    private readonly unmetDemand: UnmetDemand,
    private readonly replica: string,
    private readonly timing: Timing,
    private readonly onError: (error: unknown) => void,
  ) {
    this.#timer = setInterval(() => void this.#tick(), timing.tickMs);
  }

  /** Gives up the lease, so that this server's workers are detached now rather than when it would run out. */
  async stop(): Promise<void> {
    clearInterval(this.#timer);
    if (!this.writer.healthy) return;
    await this.writer
      .runFirst(command("end lease", [], (ledger) => endLease(ledger, this.replica, "its server stopped")))
      .catch(this.onError);
  }

  /** Keeps grace periods from ending for a while. It is stored with the clock, since any replica may end one. */
  holdGrace(): void {
    this.#lockOuts.seen++;
  }

  /** The operations that an earlier tick should have ended. */
  overdue(view: View): number {
    const lateMs = (this.#last?.stored.nowMs ?? 0) - this.timing.tickMs;
    return view.all(OPERATIONS).filter(({ dueMs }) => dueMs < lateMs).length;
  }

  async #tick(): Promise<void> {
    if (this.#renewing) return;
    this.#renewing = true;
    const renewed = await this.#renew().then(() => true, this.onError);
    this.#renewing = false;
    // Apart from the renewal, so that a pile of due work cannot make the lease lapse.
    if (!renewed || this.#working) return;
    this.#working = true;
    await this.#work().catch(this.onError);
    this.#working = false;
  }

  /**
   * The clock gains one tick at most, however long ago the last renewal was. So time in which nothing could
   * commit does not count, and no server's wall clock is ever compared with another's.
   */
  async #renew(): Promise<void> {
    const ownMs = performance.now();
    const nowMs = this.#last
      ? this.#last.stored.nowMs + Math.min(ownMs - this.#last.ownMs, this.timing.tickMs)
      : 0;
    const { own } = this.activity;
    const { seen, stored } = this.#lockOuts;
    const clock = await this.writer.runFirst(
      command("renew lease", [], (ledger) => {
        renewLease(ledger, this.replica, nowMs);
        if (seen > stored)
          ledger.clock = { ...ledger.clock, graceHeldUntilMs: ledger.clock.nowMs + this.timing.holdMs };
        ledger.clock = this.unmetDemand.addedTo(ledger.clock, this.replica);
        return (ledger.clock = this.activity.addedTo(ledger.clock, own));
      }),
    );
    this.#lockOuts.stored = seen;
    this.activity.record(clock, own, Date.now());
    this.unmetDemand.record(clock);
    this.#last = { stored: clock, ownMs };
  }

  async #work(): Promise<void> {
    const { writer, sessions } = this;
    await sessions.retryDetaches();
    const due = await writer.look((view) => {
      if (++this.#ticks % TICKS_BETWEEN_SWEEPS === 0) sessions.resendDeletions(view);
      this.unmetDemand.tick(view);
      this.upkeep.tick(view, this.#ticks);
      const { nowMs = 0, renewedMs: leases = {}, graceHeldUntilMs = 0 } = this.#last?.stored ?? {};
      const stormMs = sessions.storm.tick() ? this.timing.reprieveMs : 0;
      const now = {
        nowMs,
        expiredLeases: Object.entries(leases).filter(
          ([, renewedMs]) => renewedMs + this.timing.leaseMs < nowMs,
        ),
        reprieveMs: Math.max(stormMs, nowMs < graceHeldUntilMs ? LOCK_OUT_MS_MAX : 0),
      };
      return RESOURCES.flatMap((resource) => resource.due?.(view, now).slice(0, DUE_PER_TICK_MAX) ?? []);
    });
    const expired = await dueExpiries(this.queries, this.#last?.stored.nowMs ?? 0);
    if (due.length + expired.length === 0) return;
    for (const each of [...due, ...expired]) writer.runInBackground(each).catch(this.onError);
    // Waits until each has had its first turn. The later slices of a long job do not hold up the next tick.
    await writer.runInBackground(command("end of tick", [], () => undefined));
  }
}
