import { randomInt } from "node:crypto";
import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import type { Attempt } from "./attempt.js";
import type { Connection } from "./connection.js";
import { isFromBerth, reasonOf, waitCutShort } from "./errors.js";
import { blamesReplica, changedNothing, mayRejoin } from "./outcome.js";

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

/** A new connection presents the certificate afresh and, through a load balancer, may reach another replica. */
const CREDENTIAL_FAULTS = new Set(["UNAUTHENTICATED", "ISSUER_UNAVAILABLE"]);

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

  /**
   * Goes on to the next address only if that cannot do the call's work twice. An address whose server is
   * stopping gets one more try at the end, since a load balancer there leads a new connection to another.
   */
  async call<Result>({ method, signal, timeoutMs, send, report }: Call<Result>): Promise<Result> {
    const { closed } = this;
    const order = [...this.#connections.slice(this.#current), ...this.#connections.slice(0, this.#current)];
    const endMs = performance.now() + timeoutMs;
    const leftMs = (): number =>
      timeoutMs > 0 && order.length > 1 ? Math.max(1, Math.ceil(endMs - performance.now())) : timeoutMs;
    const abandoned = (): boolean => closed.aborted || signal?.aborted === true;
    const errors: ConnectError[] = [];

    for (const [index, connection] of order.entries()) {
      const failed: ReportFailure = (error) => {
        if (!abandoned() && blamesReplica(ConnectError.from(error))) this.#leave(connection);
        if (CREDENTIAL_FAULTS.has(reasonOf(error) ?? "")) connection.renew();
      };
      let attempt: Attempt | undefined;
      try {
        if (this.#connections.length > 1 && !connection.answeredLately) {
          const ready = await awaitProbe(connection.probe(), leftMs(), signal);
          // One that is not ready is tried after the others. It may only be slow, or serve a read, or say what is wrong.
          if (!ready && index < this.#connections.length) {
            order.push(connection);
            throw new ConnectError("a replica is not ready", Code.Unavailable);
          }
          if (closed.aborted) throw new ConnectError("the client was closed", Code.Canceled);
        }
        attempt = connection.attempt();
        const result = await send(attempt.transport, leftMs(), failed);
        connection.markAnswered();
        return result;
      } catch (thrown) {
        const refused = attempt?.refused === true && !abandoned();
        const error = refused ? refusedStream(thrown) : ConnectError.from(thrown);
        failed(error);
        if (!attempt && closed.aborted) throw new ConnectError("the client was closed", Code.Canceled);
        const worthRepeating = !abandoned() && blamesReplica(error) && error.code !== Code.DeadlineExceeded;
        if (!worthRepeating) throw attempt ? report(error) : error;
        const rejoin = mayRejoin(method, error);
        const harmless = !attempt?.begun || refused || rejoin || changedNothing(method, error);
        // Part of a two-way stream's input may have been taken, and it cannot be read again.
        if (attempt && (!harmless || method.methodKind === "bidi_streaming")) throw report(error);
        if ((refused || rejoin) && index < this.#connections.length) order.push(connection);
        errors.push(error);
      }
    }
    // The caller must learn of an operation that has begun. Failing that, a server's own answer says more than a
    // failure to connect.
    throw errors.find(waitCutShort) ?? errors.findLast(isFromBerth) ?? errors.reduce((_, last) => last);
  }

  #leave(connection: Connection): void {
    connection.markFailed();
    // When many calls fail together, only the first changes the address. Otherwise they would skip good replicas.
    if (this.#connections[this.#current] === connection)
      this.#current = (this.#current + 1) % this.#connections.length;
  }
}

function refusedStream(cause: unknown): ConnectError {
  return new ConnectError(
    "the server is going away, and did not take the call",
    Code.Unavailable,
    undefined,
    undefined,
    cause,
  );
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
