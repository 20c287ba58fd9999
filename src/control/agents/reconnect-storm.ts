/** More agents than come back together for reasons of their own, and fewer than a busy server takes in that time. */
const RUSH_AGENTS_MIN = 50;
const RUSH_TICKS = 5;
/** Backoff thins out the end of the line, so the last agents come too few at a time to make a rush. */
const STRAGGLER_TICKS = 10;

/**
 * Tells whether agents are coming back in numbers, as after a restart. A large fleet takes longer to get
 * through its TLS handshakes than a grace period lasts, and those still in line have done nothing wrong.
 */
export class Rush {
  /** The tick of each recent return, by worker, so that one agent that flaps makes no rush. */
  readonly #returns = new Map<string, number>();
  #ticks = 0;
  #lastCrowdedTick = -Infinity;

  cameBack(worker: string): void {
    this.#returns.set(worker, this.#ticks);
  }

  /** Says whether there is a rush. */
  tick(): boolean {
    this.#ticks++;
    for (const [worker, tick] of this.#returns)
      if (this.#ticks - tick > RUSH_TICKS) this.#returns.delete(worker);
    if (this.#returns.size >= RUSH_AGENTS_MIN) this.#lastCrowdedTick = this.#ticks;
    return this.#ticks - this.#lastCrowdedTick <= STRAGGLER_TICKS;
  }
}
