import type { Berth } from "../domain/ledger.js";
import type { Step } from "../domain/resource.js";
import { RESOURCES } from "../domain/resources.js";
import type { Commit } from "../ledger/codec.js";
import type { View } from "../ledger/memory.js";
import type { Follower } from "../ledger/mirror.js";
import { Writer } from "../ledger/writer.js";

/** A step may look at every member of a pool, so a burst of changes should share one. */
const GATHER_MS = 20;
/** The rest wait until some have ended, so that the queue of background work is bounded. */
const STEPS_AT_ONCE_MAX = 1000;

const STEPS_AFTER = RESOURCES.flatMap(({ stepAfter }) => stepAfter ?? []);

/**
 * Runs the resources' steps: soon after a commit that calls for one, and at every tick, for what time or the
 * rest of the fleet has changed. A step does only what is still needed, so every replica may take it.
 */
export class Upkeep implements Follower {
  readonly #due = new Map<string, Step>();
  /** A step may take many turns. It holds up its own repeat, and no other step. */
  readonly #running = new Set<string>();
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(
    private readonly writer: Writer<Berth>,
    private readonly onError: (error: unknown) => void,
  ) {}

  committed({ changes }: Commit): void {
    for (const change of changes) for (const stepAfter of STEPS_AFTER) this.#schedule(stepAfter(change));
  }

  reloaded(): void {
    // The next tick visits everything.
  }

  tick(view: View, tick: number): void {
    for (const step of RESOURCES.flatMap(({ steps }) => steps?.(view, tick) ?? [])) this.#schedule(step);
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  #schedule(step: Step | undefined): void {
    if (!step) return;
    this.#due.set(`${step.name} ${step.subject}`, step);
    this.#arm();
  }

  #arm(): void {
    if (!this.#stopped && this.#due.size > 0) this.#timer ??= setTimeout(() => this.#run(), GATHER_MS);
  }

  #run(): void {
    this.#timer = undefined;
    for (const [id, step] of this.#due) {
      if (this.#running.size === STEPS_AT_ONCE_MAX) break;
      if (this.#running.has(id)) continue;
      this.#due.delete(id);
      this.#running.add(id);
      void this.writer
        .runInBackground(step)
        .catch(this.onError)
        .then(() => {
          this.#running.delete(id);
          this.#arm();
        });
    }
  }
}
