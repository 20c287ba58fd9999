import type { Message } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import type { Endpoint, StreamEndpoint, UnaryEndpoint } from "../api/endpoint.js";
import { codeOf } from "../api/status.js";
import { shuttingDown } from "../ledger/refusals.js";
import type { Sink, Source } from "../model/streams.js";
import { rpcName } from "../model/rpc-name.js";
import {
  CALL_ENDED,
  type Arrival,
  type Peer,
  type Screened,
  type ServedEndpoint,
  type StreamArrival,
} from "./listeners/listener.js";
import type { Telemetry } from "./telemetry/telemetry.js";
import { tracedEndpoint } from "./telemetry/traced-endpoint.js";

/** What every call gets on either port: it is measured, and if it is a stream, ended when the server stops. */
export class Supervisor {
  readonly #telemetry: Telemetry;
  readonly #streams = new Set<AbortController>();
  #calls = 0;
  #onIdle: (() => void) | undefined;
  #stopping = false;

  constructor(telemetry: Telemetry) {
    this.#telemetry = telemetry;
  }

  supervise(endpoint: Endpoint<Arrival, StreamArrival> & Screened): ServedEndpoint {
    const name = rpcName(endpoint.method);
    const { authenticate } = endpoint;
    return {
      ...(endpoint.kind === "unary" ? this.#unary(endpoint, name) : this.#stream(endpoint, name)),
      authenticate: authenticate && ((peer) => this.#screen(authenticate, name, peer)),
    };
  }

  /** Takes no new streams, and resolves when no unary call is in flight. Those may need the open streams. */
  async finishCalls(): Promise<void> {
    this.#stopping = true;
    if (this.#calls > 0) await new Promise<void>((resolve) => (this.#onIdle = resolve));
  }

  /** A listener's graceful stop would wait for open streams for ever. */
  endStreams(): void {
    for (const stream of this.#streams) stream.abort(shuttingDown());
  }

  /** A call that is refused here never reaches its handler, where the others are measured. */
  async #screen(authenticate: (peer: Peer) => Promise<void>, name: string, peer: Peer): Promise<void> {
    const start = performance.now();
    try {
      await authenticate(peer);
    } catch (error) {
      this.#failed(name, start, error);
      throw error;
    }
  }

  #unary(endpoint: UnaryEndpoint<Arrival>, name: string): UnaryEndpoint<Arrival> {
    const handle = async (request: Message, call: Arrival): Promise<Message> => {
      const start = performance.now();
      this.#calls++;
      try {
        const response = await endpoint.handle(request, call);
        this.#telemetry.called(name, start, undefined);
        return response;
      } catch (error) {
        // A handler that stops because its caller has left has met no bug.
        if (codeOf(error) === Code.Internal && error === call.signal.reason)
          this.#telemetry.called(name, start, Code.Canceled);
        else this.#failed(name, start, error);
        throw error;
      } finally {
        if (--this.#calls === 0) this.#onIdle?.();
      }
    };
    return tracedEndpoint({ ...endpoint, handle }, name);
  }

  #stream(endpoint: StreamEndpoint<StreamArrival>, name: string): StreamEndpoint<Arrival> {
    return {
      ...endpoint,
      handle: (requests, call) => (send) => this.#run(endpoint, name, requests, send, call),
    };
  }

  async #run(
    endpoint: StreamEndpoint<StreamArrival>,
    name: string,
    requests: Source<Message>,
    send: Sink<Message>,
    { signal: hangUp, peer }: Arrival,
  ): Promise<void> {
    if (this.#stopping) throw shuttingDown();
    const start = performance.now();
    hangUp.throwIfAborted();
    const ending = new AbortController();
    this.#streams.add(ending);
    // Forgotten on the signal itself: a handler may wait for ever to send to a caller that left.
    hangUp.addEventListener("abort", () => {
      if (this.#streams.delete(ending)) this.#telemetry.called(name, start, Code.Canceled);
      ending.abort(CALL_ENDED);
    });
    try {
      const call = { signal: ending.signal, peer, end: (reason: unknown) => ending.abort(reason) };
      const responses = endpoint.handle(until(ending.signal, requests), call);
      await responses((response) => {
        ending.signal.throwIfAborted();
        return send(response);
      });
      if (this.#streams.delete(ending)) this.#telemetry.called(name, start, undefined);
    } catch (error) {
      const cause: unknown = ending.signal.aborted ? ending.signal.reason : error;
      if (this.#streams.delete(ending)) this.#failed(name, start, cause);
      throw cause;
    } finally {
      ending.abort(CALL_ENDED);
    }
  }

  #failed(name: string, start: number, error: unknown): void {
    const code = codeOf(error);
    this.#telemetry.called(name, start, code);
    if (code === Code.Internal) this.#telemetry.bug(name, error);
  }
}

/** Passes messages on until the signal is aborted. Then it rejects, and makes the source stop reading. */
function until<Item>(signal: AbortSignal, source: Source<Item>): Source<Item> {
  return (sink) =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      signal.addEventListener("abort", () => reject(signal.reason as Error));
      source((item) => {
        signal.throwIfAborted();
        return sink(item);
      }).then(resolve, reject);
    });
}
