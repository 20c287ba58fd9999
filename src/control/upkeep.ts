import type { Berth } from "../domain/ledger.js";
import type { Step } from "../domain/resource.js";
import { RESOURCES } from "../domain/resources.js";
import type { Commit } from "../ledger/codec.js";
import type { View } from "../ledger/memory.js";
import type { Follower } from "../ledger/mirror.js";
import { Writer } from "../ledger/writer.js";

/** A step may look at every member of a pool, so a burst of changes should share one. */
const GATHER_MS = 20;
/** The rest wait for the next round, so that the queue of background work is bounded. */
const STEPS_AT_ONCE_MAX = 1000;

const STEPS_AFTER = RESOURCES.flatMap(({ stepAfter }) => stepAfter ?? []);

/**
 * Runs the resources' steps: soon after a commit that calls for one, and at every tick, for what time or the
 * rest of the fleet has changed. A step does only what is still needed, so every replica may take it.
 */
export class Upkeep implements Follower {
  readonly #due = new Map<string, Step>();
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
    if (!this.#stopped && this.#due.size > 0) this.#timer ??= setTimeout(() => void this.#run(), GATHER_MS);
  }

  async #run(): Promise<void> {
    const steps = [...this.#due].slice(0, STEPS_AT_ONCE_MAX);
    for (const [id] of steps) this.#due.delete(id);
    await Promise.all(steps.map(([, step]) => this.writer.runInBackground(step).catch(this.onError)));
    this.#timer = undefined;
    this.#arm();
  }
}
