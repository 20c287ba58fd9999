import { Refusal } from "../../model/refusal.js";
import { LIMITS } from "../config.js";
import type { Peer } from "../listeners/listener.js";

type Address = string | undefined;

/**
 * Limits those who have not proved who they are, by their address. Many callers may share a proxy's
 * address, so these counts never stand in the way of a valid credential.
 */
export class Strangers {
  /** In the present second. */
  #failures = new Map<Address, number>();
  #second = 0;
  readonly #streams = new Map<Address, number>();

  /** Counts a failure to authenticate, and gives a refusal if the address has had too many. */
  countFailure({ socket }: Peer): Refusal | undefined {
    const second = Math.floor(performance.now() / 1000);
    if (second !== this.#second) [this.#second, this.#failures] = [second, new Map<Address, number>()];
    const failures = (this.#failures.get(socket?.remoteAddress) ?? 0) + 1;
    this.#failures.set(socket?.remoteAddress, failures);
    return failures > LIMITS.failuresPerSecond
      ? exceeded("failures_per_second", "send a valid credential")
      : undefined;
  }

  /** Counts a stream that needs no credentials, until the signal says that it has ended. */
  countStream({ socket }: Peer, ended: AbortSignal): void {
    ended.throwIfAborted();
    const address = socket?.remoteAddress;
    const open = (): number => this.#streams.get(address) ?? 0;
    if (open() >= LIMITS.streamsPerCaller) throw exceeded("streams_per_address", "close some streams");
    this.#streams.set(address, open() + 1);
    ended.addEventListener("abort", () => {
      if (open() > 1) this.#streams.set(address, open() - 1);
      else this.#streams.delete(address);
    });
  }
}

function exceeded(limit: string, advice: string): Refusal {
  return new Refusal(
    "LIMIT_EXCEEDED",
    `this address is over the limit ${limit} for callers without credentials; ${advice}`,
    {
      metadata: { limit },
    },
  );
}
