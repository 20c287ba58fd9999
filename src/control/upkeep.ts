import { EvacuationState } from "../../gen/ateapi/worker_pb.js";
import { TimerKind } from "../../gen/berth/store/v1/store_pb.js";
import { tendEvacuation } from "../domain/evacuation/evacuation.js";
import type { Decision } from "../domain/ledger.js";
import { refreshReasons } from "../domain/queue/queue.js";
import { TABLES } from "../domain/tables.js";
import { tendPool } from "../domain/warm-pools/upkeep.js";
import { type Commit, rowId } from "../ledger/codec.js";
import type { Follower } from "../ledger/mirror.js";
import type { Writer } from "../ledger/writer.js";
import { type Key, present } from "../model/refs.js";
import type { Fleet } from "../scheduler/fleet.js";

/** A step looks at every member of its pool, so a burst of changes should share one. */
const GATHER_MS = 20;
/** The rest wait for the next round, so that upkeep leaves room in the queue for calls. */
const STEPS_AT_ONCE_MAX = 1000;
/** Each may cost a scan of the fleet. */
const LANES_REFRESHED_PER_TICK = 4;

/**
 * Steps warm pools and evacuations: soon after a commit that concerns one, and at every tick, for what time
 * or the rest of the fleet has changed. A step does only what is still needed, so every replica may take it.
 */
export class Upkeep implements Follower {
  readonly #due = new Map<string, Decision<void>>();
  #timer: NodeJS.Timeout | undefined;
  #nextLane = 0;
  #stopped = false;

  constructor(
    private readonly writer: Writer,
    private readonly onError: (error: unknown) => void,
  ) {}

  committed({ changes }: Commit): void {
    for (const { table, key, record } of changes) {
      if (table === "pools") this.#pool(key);
      else if (table === "members") this.#pool({ scope: present(record.actor).atespace, name: record.pool });
      else if (table === "workers" && record.status?.evacuation?.state === EvacuationState.RUNNING)
        this.#evacuation(key.name);
    }
  }

  reloaded(): void {
    // The next tick visits everything.
  }

  tick(fleet: Fleet): void {
    for (const pool of fleet.all("pools")) this.#pool(TABLES.pools.keyOf(pool));
    for (const { worker } of fleet.inScope("timers", String(TimerKind.EVACUATE))) this.#evacuation(worker);
    for (let turn = 0; turn < Math.min(LANES_REFRESHED_PER_TICK, fleet.line.shapes); turn++) {
      const index = this.#nextLane++;
      this.#schedule(`lane ${turn}`, (ledger) => {
        const lane = ledger.fleet.line.lanes()[index % ledger.fleet.line.shapes];
        if (lane) refreshReasons(ledger, lane);
      });
    }
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  #pool(key: Key): void {
    this.#schedule(rowId("pools", key), (ledger) => tendPool(ledger, key));
  }

  #evacuation(worker: string): void {
    this.#schedule(`evacuation ${worker}`, (ledger) => tendEvacuation(ledger, worker));
  }

  #schedule(id: string, step: Decision<void>): void {
    this.#due.set(id, step);
    this.#arm();
  }

  #arm(): void {
    if (!this.#stopped && this.#due.size > 0) this.#timer ??= setTimeout(() => void this.#run(), GATHER_MS);
  }

  async #run(): Promise<void> {
    const steps = [...this.#due].slice(0, STEPS_AT_ONCE_MAX);
    for (const [id] of steps) this.#due.delete(id);
    await Promise.all(steps.map(([, step]) => this.writer.decide(step).catch(this.onError)));
    this.#timer = undefined;
    this.#arm();
  }
}
