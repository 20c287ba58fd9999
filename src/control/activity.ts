import type { Clock } from "../../gen/berth/store/v1/store_pb.js";
import type { Placement } from "../domain/ledger.js";

const STEP_MS = 10_000;
const STEPS_KEPT = 60;

interface Outcomes {
  readonly placements: number;
  readonly refusals: number;
}

const NONE: Outcomes = { placements: 0, refusals: 0 };

/**
 * The last minutes of placements and refusals, over all replicas. A refusal writes nothing, so the change log
 * cannot tell. Each replica adds its own counts to totals on the stored clock, and notes how those rise.
 */
export class Activity {
  /** By the number of the step since 1970. */
  readonly #steps = new Map<number, Outcomes>();
  readonly #firstStep: number;
  /** This server's own running totals, and the part of them that is on the stored clock. */
  #own = NONE;
  #handedIn = NONE;
  #totals: Outcomes;

  constructor(clock: Clock, nowMs: number) {
    this.#totals = clock;
    this.#firstStep = stepAt(nowMs);
  }

  get own(): Outcomes {
    return this.#own;
  }

  count({ found }: Placement): void {
    this.#own = sum(this.#own, { placements: Number(found), refusals: Number(!found) });
  }

  /** `own` is as it was when the command was made. */
  addedTo(clock: Clock, own: Outcomes): Clock {
    return { ...clock, ...sum(clock, rise(this.#handedIn, own)) };
  }

  /** Given the clock that `addedTo` made, once that is committed. */
  record(clock: Clock, own: Outcomes, nowMs: number): void {
    const step = stepAt(nowMs);
    this.#steps.set(step, sum(this.#steps.get(step) ?? NONE, rise(this.#totals, clock)));
    [this.#handedIn, this.#totals] = [own, clock];
    for (const kept of this.#steps.keys()) if (Math.abs(step - kept) >= STEPS_KEPT) this.#steps.delete(kept);
  }

  steps(nowMs: number): (Outcomes & { startMs: number })[] {
    const last = stepAt(nowMs);
    const length = Math.min(STEPS_KEPT, Math.max(1, last - this.#firstStep + 1));
    return Array.from({ length }, (_, index) => {
      const step = last - length + 1 + index;
      return { ...(this.#steps.get(step) ?? NONE), startMs: step * STEP_MS };
    });
  }
}

function stepAt(ms: number): number {
  return Math.floor(ms / STEP_MS);
}

function sum(a: Outcomes, b: Outcomes): Outcomes {
  return { placements: a.placements + b.placements, refusals: a.refusals + b.refusals };
}

/** Totals fall when an older backup takes the store's place. */
function rise(from: Outcomes, to: Outcomes): Outcomes {
  return {
    placements: Math.max(0, to.placements - from.placements),
    refusals: Math.max(0, to.refusals - from.refusals),
  };
}
