import { GatewayRefusal } from "./refusal.js";

/** A parked request holds a socket and its headers. Its body is not read yet. */
const PARKED_MAX = 8192;
/** So that the callers of one actor that is slow to wake leave room for the others. */
export const PARKED_PER_ACTOR_MAX = 1024;

/** Bounds the requests that wait for a connection to their actor, in number and in time. */
export class Parking {
  readonly #waitMsMax: number;
  readonly #byActor = new Map<string, number>();
  #parked = 0;

  constructor(waitMsMax: number) {
    this.#waitMsMax = waitMsMax;
  }

  /** Runs `wait`, which must heed `request`'s signal. That is aborted if the time runs out. */
  async park<Result>(actor: string, request: AbortController, wait: () => Promise<Result>): Promise<Result> {
    if (this.#parked >= PARKED_MAX || (this.#byActor.get(actor) ?? 0) >= PARKED_PER_ACTOR_MAX)
      throw new GatewayRefusal(503, "too many requests are waiting for an actor to wake; retry");
    const timer = setTimeout(() => {
      const seconds = this.#waitMsMax / 1000;
      request.abort(new GatewayRefusal(504, `actor ${actor} was not ready within ${seconds} s; retry`));
    }, this.#waitMsMax);
    this.#count(actor, 1);
    try {
      return await wait();
    } catch (error) {
      request.signal.throwIfAborted();
      throw error;
    } finally {
      clearTimeout(timer);
      this.#count(actor, -1);
    }
  }

  #count(actor: string, change: number): void {
    const parked = (this.#byActor.get(actor) ?? 0) + change;
    this.#parked += change;
    if (parked > 0) this.#byActor.set(actor, parked);
    else this.#byActor.delete(actor);
  }
}
