import { setTimeout as sleep } from "node:timers/promises";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Entrance } from "../../../gen/berth/v1/access_pb.js";
import { present } from "../../model/refs.js";
import { backoffMs } from "../backoff.js";
import { isFromBerth, reasonOf } from "../errors.js";
import { outcomeUnknown } from "../outcome.js";
import { AgentPortError } from "./agent-port.js";

/** With the pauses between them, these take about seven seconds, which is enough for an agent to restart. */
const RETRIES_MAX = 9;
const PAUSE_MS_MAX = 2000;

interface Call<Answer> {
  readonly answer: Promise<Answer>;
  readonly abort: AbortController;
  waiters: number;
}

/** Keeps the server's answer on how to enter one actor, and asks again when it is old or has stopped working. */
export class EntranceCache<Answer extends { readonly entrance?: Entrance }> {
  readonly #ask: (signal: AbortSignal) => Promise<Answer>;
  readonly #ageMsMax: number;
  #kept: { readonly answer: Answer; readonly untilMs: number } | undefined;
  #call: Call<Answer> | undefined;

  constructor(ask: (signal: AbortSignal) => Promise<Answer>, ageMsMax: number) {
    this.#ask = ask;
    this.#ageMsMax = ageMsMax;
  }

  /** Callers share one call to the server, which is cancelled once all of them have given up. */
  async get(signal?: AbortSignal): Promise<Answer> {
    signal?.throwIfAborted();
    if (this.#kept && performance.now() < this.#kept.untilMs) return this.#kept.answer;
    const call = (this.#call ??= this.#begin());
    call.waiters++;
    try {
      return await unlessAborted(call.answer, signal);
    } finally {
      if (--call.waiters === 0) {
        this.#call = undefined;
        call.abort.abort();
      }
    }
  }

  /** Runs `attempt`, and runs it again with a new entrance if the sandbox has moved or the grant has expired. */
  async use<Result>(attempt: (entrance: Entrance) => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    for (let retries = 0; ; retries++) {
      const answer = await this.get(signal);
      try {
        return await attempt(present(answer.entrance));
      } catch (error) {
        if (!(error instanceof AgentPortError && error.stale)) throw error;
        // Another caller may have fetched a newer one already.
        if (this.#kept?.answer === answer) this.#kept = undefined;
        if (retries === RETRIES_MAX) throw error;
      }
      // The usual cause is a suspend, which the server waits out, so the first retry needs no pause.
      if (retries > 0) await sleep(backoffMs(retries - 1, PAUSE_MS_MAX), undefined, { signal });
    }
  }

  #begin(): Call<Answer> {
    const abort = new AbortController();
    return { abort, waiters: 0, answer: this.#askWithRetries(abort.signal) };
  }

  async #askWithRetries(signal: AbortSignal): Promise<Answer> {
    for (let retries = 0; ; retries++) {
      try {
        const answer = await this.#ask(signal);
        this.#kept = { answer, untilMs: performance.now() + this.#ageMsMax };
        return answer;
      } catch (error) {
        if (retries === RETRIES_MAX || !isTransient(error)) throw error;
      }
      await sleep(backoffMs(retries, PAUSE_MS_MAX), undefined, { signal });
    }
  }
}

/** Entering twice does no harm, so a call whose outcome is unknown is repeated too. */
function isTransient(error: unknown): boolean {
  const { code } = ConnectError.from(error);
  if (isFromBerth(error)) return code === Code.Unavailable || reasonOf(error) === "OPERATION_IN_FLIGHT";
  return outcomeUnknown(error) && code !== Code.DeadlineExceeded;
}

function unlessAborted<Result>(promise: Promise<Result>, signal: AbortSignal | undefined): Promise<Result> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    signal.addEventListener("abort", abort);
    void promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
