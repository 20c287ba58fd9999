import type { Socket } from "node:net";
import type { Caller } from "../../api/caller.js";
import { Refusal } from "../../model/refusal.js";
import type { AccessPolicy } from "./policy.js";

type Limits = AccessPolicy["limits"];

/** Counts what each caller and each connection is using on this server. */
export class CallerLimits {
  /** Calls in the present second. Started afresh each second, so it holds only those who are calling now. */
  #calls = new Map<string, number>();
  #second = 0;
  readonly #streams = new Map<string | Socket | undefined, number>();

  countCall(caller: Caller, limits: Limits): void {
    const second = Math.floor(performance.now() / 1000);
    if (second !== this.#second) [this.#second, this.#calls] = [second, new Map<string, number>()];
    const key = keyOf(caller);
    const calls = (this.#calls.get(key) ?? 0) + 1;
    if (calls > limits.calls_per_second) throw exceeded("calls_per_second", limits, "slow down and retry");
    this.#calls.set(key, calls);
  }

  /** Counts an open stream, and returns the function to call when it ends. */
  countStream(caller: Caller, socket: Socket | undefined, limits: Limits): () => void {
    const keys = [keyOf(caller), socket];
    const [ofCaller = 0, ofConnection = 0] = keys.map((key) => this.#streams.get(key));
    if (ofCaller >= limits.streams_per_caller)
      throw exceeded("streams_per_caller", limits, "close some streams");
    if (ofConnection >= limits.streams_per_connection)
      throw exceeded("streams_per_connection", limits, "open another connection");
    const add = (change: number): void => {
      for (const key of keys) {
        const count = (this.#streams.get(key) ?? 0) + change;
        if (count > 0) this.#streams.set(key, count);
        else this.#streams.delete(key);
      }
    };
    add(1);
    return () => add(-1);
  }
}

/** The agents of a fleet may share one subject, and are told apart by where they run. */
function keyOf({ subject, node }: Caller): string {
  return node ? `${subject} ${node.podUid ?? node.name ?? ""}` : subject;
}

function exceeded(limit: keyof Limits, limits: Limits, advice: string): Refusal {
  return new Refusal(
    "LIMIT_EXCEEDED",
    `over the limit ${limit} (${limits[limit]}); ${advice}, or raise it in the server's policy`,
    {
      metadata: { limit },
    },
  );
}
