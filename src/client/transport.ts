import type { Transport } from "@connectrpc/connect";
import { createAsyncIterable } from "@connectrpc/connect/protocol";
import { withOutcome } from "./outcome.js";
import type { Failed, Replicas } from "./replicas.js";

/** A transport over all the replicas. The default timeout is for unary calls: it would cut streams short. */
export function createReplicaTransport(replicas: Replicas, unaryTimeoutMs: number): Transport {
  return {
    unary: (method, signal, timeoutMs, ...rest) =>
      replicas.call({
        method,
        signal,
        timeoutMs: timeoutMs ?? unaryTimeoutMs,
        send: (transport, leftMs) => transport.unary(method, signal, leftMs, ...rest),
        report: (error) => withOutcome(method, error),
      }),

    async stream(method, signal, timeoutMs, header, input, contextValues) {
      const requests = method.methodKind === "server_streaming" ? await collect(input) : undefined;
      return replicas.call({
        method,
        signal,
        timeoutMs: timeoutMs ?? 0,
        async send(transport, leftMs, failed) {
          const body = requests ? createAsyncIterable(requests) : input;
          const response = await transport.stream(method, signal, leftMs, header, body, contextValues);
          const messages = response.message[Symbol.asyncIterator]();
          // Until its first message, a watch can still be opened elsewhere without the caller knowing.
          const first = requests && (await messages.next());
          return { ...response, message: reporting(messages, first, failed) };
        },
        report: (error) => error,
      });
    },
  };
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
): AsyncGenerator<T, void> {
  try {
    for (let next = first ?? (await messages.next()); !next.done; next = await messages.next())
      yield next.value;
  } catch (error) {
    failed(error);
    throw error;
  }
}
