import { randomInt } from "node:crypto";
import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import type { Connection } from "./connection.js";
import { isFromBerth, reasonOf } from "./errors.js";
import { blamesReplica, changedNothing } from "./outcome.js";

export interface Call<Result> {
  readonly method: DescMethod;
  readonly signal: AbortSignal | undefined;
  /** For all the addresses together. Zero is no limit. */
  readonly timeoutMs: number;
  /** Sends the call with what is left of the timeout. A stream that breaks later reports that through `failed`. */
  readonly send: (transport: Transport, timeoutMs: number, failed: ReportFailure) => Promise<Result>;
  /** The error to throw if this address was the last to be sent the call. */
  readonly report: (error: ConnectError) => ConnectError;
}

export type ReportFailure = (error: unknown) => void;

/** Chooses the address for each call: the same one for as long as it works. */
export class Replicas {
  readonly #connections: readonly Connection[];
  /** Random at first, so that a fleet with one list spreads over it. */
  #current: number;
  #closing = new AbortController();

  constructor(connections: readonly Connection[]) {
    this.#connections = connections;
    this.#current = randomInt(connections.length);
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  /** Also moves to the next address, since a caller that closes and then calls again has given up on this one. */
  close(): void {
    this.#closing.abort();
    this.#closing = new AbortController();
    for (const connection of this.#connections) connection.close();
    this.#current = (this.#current + 1) % this.#connections.length;
  }

  /** Tries each address at most once, and goes on to the next only if the call has changed nothing. */
  async call<Result>({ method, signal, timeoutMs, send, report }: Call<Result>): Promise<Result> {
    const { closed } = this;
    const order = [...this.#connections.slice(this.#current), ...this.#connections.slice(0, this.#current)];
    const endMs = performance.now() + timeoutMs;
    const leftMs = (): number =>
      timeoutMs > 0 && order.length > 1 ? Math.max(1, Math.ceil(endMs - performance.now())) : timeoutMs;
    const abandoned = (): boolean => closed.aborted || signal?.aborted === true;
    const errors: ConnectError[] = [];

    for (const connection of order) {
      const failed: ReportFailure = (error) => {
        if (!abandoned() && blamesReplica(ConnectError.from(error))) this.#leave(connection);
        if (reasonOf(error) === "UNAUTHENTICATED") connection.renew();
      };
      let sent = false;
      try {
        if (order.length > 1 && !connection.answeredLately) {
          const ready = await awaitProbe(connection.probe(), leftMs(), signal);
          // The last replica gets the call even if it is not ready: it may serve a read, or else say what is wrong.
          if (!ready && connection !== order.at(-1))
            throw new ConnectError("a replica is not ready", Code.Unavailable);
          if (closed.aborted) throw new ConnectError("the client was closed", Code.Canceled);
        }
        sent = true;
        const result = await send(connection.transport, leftMs(), failed);
        connection.markAnswered();
        return result;
      } catch (thrown) {
        const error = ConnectError.from(thrown);
        failed(error);
        if (!sent && closed.aborted) throw new ConnectError("the client was closed", Code.Canceled);
        const worthRepeating = !abandoned() && blamesReplica(error) && error.code !== Code.DeadlineExceeded;
        // Part of a two-way stream's input may have been taken, and it cannot be read again.
        const mayRepeat = !sent || (method.methodKind !== "bidi_streaming" && changedNothing(method, error));
        if (!worthRepeating || !mayRepeat) throw sent ? report(error) : error;
        errors.push(error);
      }
    }
    // Prefer a server's own answer to a failure to connect, since it says more.
    throw errors.findLast(isFromBerth) ?? errors.reduce((_, last) => last);
  }

  #leave(connection: Connection): void {
    connection.markFailed();
    // When many calls fail together, only the first changes the address. Otherwise they would skip good replicas.
    if (this.#connections[this.#current] === connection)
      this.#current = (this.#current + 1) % this.#connections.length;
  }
}

/** Calls share a probe, but each waits for it only as long as it may. */
async function awaitProbe<T>(
  shared: Promise<T>,
  timeoutMs: number,
  signal: AbortSignal | undefined,
): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  let cancel = (): void => undefined;
  const limit = new Promise<never>((_, reject) => {
    const expire = (): void => reject(new ConnectError("the operation timed out", Code.DeadlineExceeded));
    cancel = () => reject(ConnectError.from(signal?.reason, Code.Canceled));
    if (timeoutMs > 0) timer = setTimeout(expire, timeoutMs);
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
  });
  try {
    return await Promise.race([limit, shared]);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", cancel);
  }
}
