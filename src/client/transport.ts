import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import { createAsyncIterable } from "@connectrpc/connect/protocol";
import { Control } from "../../gen/ateapi/service_pb.js";
import { QUEUE_SECONDS_MAX } from "../model/duration.js";
import type { Credentials } from "./credentials.js";
import { withOutcome } from "./outcome.js";
import type { Failed, Replicas } from "./replicas.js";

/** A transport over all the replicas. The default timeout is for unary calls: it would cut streams short. */
export function createReplicaTransport(
  replicas: Replicas,
  credentials: Credentials,
  unaryTimeoutMs: number,
): Transport {
  return {
    unary(method, signal, timeoutMs, header, input, contextValues) {
      credentials.refresh();
      return replicas.call({
        method,
        signal,
        timeoutMs: timeoutMs ?? (unaryTimeoutMs > 0 ? unaryTimeoutMs + queueMsOf(method, input) : 0),
        send: (transport, leftMs) => transport.unary(method, signal, leftMs, header, input, contextValues),
        report: (error) => withOutcome(method, error),
      });
    },

    async stream(method, cancelled, timeoutMs, header, input, contextValues) {
      const requests = method.methodKind === "server_streaming" ? await collect(input) : undefined;
      credentials.refresh();
      const { signal, release, explain } = untilRotation(credentials, cancelled);
      try {
        return await replicas.call({
          method,
          signal,
          timeoutMs: timeoutMs ?? 0,
          async send(transport, leftMs, failed) {
            const body = requests ? createAsyncIterable(requests) : input;
            const response = await transport.stream(method, signal, leftMs, header, body, contextValues);
            const messages = response.message[Symbol.asyncIterator]();
            // Until its first message, a watch can still be opened elsewhere without the caller knowing.
            const first = requests && (await messages.next());
            return { ...response, message: reporting(messages, first, failed, { signal, release, explain }) };
          },
          report: (error) => error,
        });
      } catch (error) {
        release();
        throw explain(error);
      }
    },
  };
}

/** How long a request asks to wait for room. That is no sign of a server that has stopped answering. */
function queueMsOf(method: DescMethod, input: object): number {
  const seconds =
    method === Control.method.resumeActor && "queueSeconds" in input ? Number(input.queueSeconds) : 0;
  // The server refuses more at once, and a deadline that overflowed would hide that refusal.
  return seconds > 0 ? 1000 * Math.min(seconds, QUEUE_SECONDS_MAX) : 0;
}

interface Lease {
  readonly signal: AbortSignal;
  /** For when the stream is over. */
  readonly release: () => void;
  /** Puts the rotation, if there was one, in place of the cancellation that it caused. */
  readonly explain: (error: unknown) => unknown;
}

/** A server holds a stream to the credential that opened it, so a stream must not outlast a rotation. */
function untilRotation(credentials: Credentials, cancelled: AbortSignal | undefined): Lease {
  const end = new AbortController();
  let rotation: ConnectError | undefined;
  const stopListening = credentials.onChange(() => {
    rotation = new ConnectError("the credential files have changed", Code.Unavailable);
    abort();
  });
  function release(): void {
    stopListening();
    cancelled?.removeEventListener("abort", abort);
  }
  function abort(): void {
    release();
    end.abort(rotation ?? cancelled?.reason);
  }
  cancelled?.addEventListener("abort", abort);
  if (cancelled?.aborted) abort();
  return { signal: end.signal, release, explain: (error) => rotation ?? error };
}

async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

async function* reporting<T>(
  messages: AsyncIterator<T>,
  first: IteratorResult<T> | undefined,
  failed: Failed,
  { release, explain }: Lease,
): AsyncGenerator<T, void> {
  try {
    for (let next = first ?? (await messages.next()); !next.done; next = await messages.next())
      yield next.value;
    release();
  } catch (error) {
    release();
    failed(error);
    throw explain(error);
  }
}
