import type { Hello } from "../../../gen/berth/v1/agent_pb.js";

/** More agents than come back together for reasons of their own, and fewer than a busy server takes in that time. */
const STORM_AGENTS_MIN = 50;
const STORM_TICKS = 5;
/** Backoff thins out the end of the line, so the last agents come too few at a time to count as a storm. */
const STRAGGLER_TICKS = 10;

/**
 * Tells whether agents are coming back in numbers, as after a restart. A large fleet takes longer to get
 * through its TLS handshakes than a grace period lasts, and those still in line have done nothing wrong.
 */
export class ReconnectStorm {
  /** The tick of each recent return, by worker, so that one agent that flaps makes no storm. */
  readonly #returns = new Map<string, number>();
  #ticks = 0;
  #lastCrowdedTick = -Infinity;

  /** An agent's first attach, with incarnation 0, is no return. */
  attached({ worker, incarnation }: Pick<Hello, "worker" | "incarnation">): void {
    if (incarnation > 0n) this.#returns.set(worker, this.#ticks);
  }

  /** Says whether there is a storm. */
  tick(): boolean {
    this.#ticks++;
    for (const [worker, tick] of this.#returns)
      if (this.#ticks - tick > STORM_TICKS) this.#returns.delete(worker);
    if (this.#returns.size >= STORM_AGENTS_MIN) this.#lastCrowdedTick = this.#ticks;
    return this.#ticks - this.#lastCrowdedTick <= STRAGGLER_TICKS;
  }
}
