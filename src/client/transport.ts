import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import { Control } from "../../gen/ateapi/service_pb.js";
import { SnapshotService } from "../../gen/berth/v1/snapshot_pb.js";
import { QUEUE_SECONDS_MAX } from "../model/duration.js";
import type { Credentials } from "./credentials.js";
import { withOutcome } from "./outcome.js";
import type { ReportFailure, Replicas } from "./replicas.js";

/** A repeat of these takes a new checkpoint, so with too short a deadline they would never succeed. */
const CHECKPOINTING = new Set<DescMethod>([
  SnapshotService.method.checkpointActor,
  SnapshotService.method.forkActor,
  Control.method.createTag,
]);
/** The server lets a checkpoint that is making progress take over an hour. */
const CHECKPOINT_WAIT_MS = 2 * 3_600_000;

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
        timeoutMs: timeoutMs ?? (unaryTimeoutMs > 0 ? unaryTimeoutMs + extraMsOf(method, input) : 0),
        send: (transport, leftMs) => transport.unary(method, signal, leftMs, header, input, contextValues),
        report: (error) => withOutcome(method, error),
      });
    },

    async stream(method, cancelled, timeoutMs, header, input, contextValues) {
      const replay = method.methodKind === "server_streaming" ? replayable(input) : undefined;
      credentials.refresh();
      const lifetime = untilRotation(credentials, cancelled);
      const { signal } = lifetime;
      try {
        return await replicas.call({
          method,
          signal,
          timeoutMs: timeoutMs ?? 0,
          async send(transport, leftMs, failed) {
            const body = replay?.() ?? input;
            const response = await transport.stream(method, signal, leftMs, header, body, contextValues);
            const messages = response.message[Symbol.asyncIterator]();
            // Until its first message, a watch can still be opened elsewhere without the caller knowing.
            const first = replay && (await messages.next());
            return { ...response, message: reportingFailure(messages, first, failed, lifetime) };
          },
          report: (error) => error,
        });
      } catch (error) {
        lifetime.release();
        throw lifetime.explain(error);
      }
    },
  };
}

/** What is added to the default deadline: the time for a checkpoint, or that a request asks to wait for room. */
function extraMsOf(method: DescMethod, input: object): number {
  if (CHECKPOINTING.has(method)) return CHECKPOINT_WAIT_MS;
  const seconds =
    method === Control.method.resumeActor && "queueSeconds" in input ? Number(input.queueSeconds) : 0;
  // The server refuses more at once, and a deadline that overflowed would hide that refusal.
  return seconds > 0 ? 1000 * Math.min(seconds, QUEUE_SECONDS_MAX) : 0;
}

interface StreamLifetime {
  readonly signal: AbortSignal;
  /** For when the stream is over. */
  readonly release: () => void;
  /** If a rotation of the credentials cancelled the stream, gives an error that says so. Otherwise gives `error`. */
  readonly explain: (error: unknown) => unknown;
}

/** Ends a stream when the credential files change, because the server goes on judging it by the old credential. */
function untilRotation(credentials: Credentials, cancelled: AbortSignal | undefined): StreamLifetime {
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

/** Reads the requests once, and gives them again for each replica that is tried. */
function replayable<T>(requests: AsyncIterable<T>): () => AsyncIterable<T> {
  const read: T[] = [];
  return async function* () {
    for await (const request of requests) read.push(request);
    yield* read;
  };
}

async function* reportingFailure<T>(
  messages: AsyncIterator<T>,
  first: IteratorResult<T> | undefined,
  failed: ReportFailure,
  { release, explain }: StreamLifetime,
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
