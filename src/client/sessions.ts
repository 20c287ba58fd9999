import type { ClientHttp2Stream, Http2Session } from "node:http2";
import type { SecureContext } from "node:tls";
import { Code, ConnectError } from "@connectrpc/connect";
import { Http2SessionManager } from "@connectrpc/connect-node";
import type { Credentials } from "./credentials.js";

type Request = Parameters<Http2SessionManager["request"]>;

/**
 * Node's HTTP/2 servers drop a connection, with all its calls, after a burst of 1,000 cancellations. So one
 * connection takes only this many calls that have been cancelled or still could be.
 */
const CANCELLABLE_CALLS_MAX = 900;

interface Session {
  /** Resolves when the server has first answered, or the connection has closed. */
  readonly greeted: Promise<unknown>;
  /** The last stream that the server may have processed, once it has said that it is going away. */
  lastStreamId: number;
}

/** One connection for new calls, and earlier ones until their calls have finished. */
export class SessionManager {
  readonly #sessions = new WeakMap<Http2Session, Session>();
  readonly #sessionOf = new WeakMap<ClientHttp2Stream, Session>();
  /** Each connection that is current or in use, and how many calls are on it. */
  readonly #calls = new Map<Http2SessionManager, number>();
  #context: SecureContext | undefined;
  #current: Http2SessionManager;
  /** Calls on the current connection that ended in a reset. */
  #resets = 0;

  constructor(
    readonly authority: string,
    private readonly silenceMs: number,
    private readonly credentials: Credentials,
  ) {
    this.#current = this.#open();
  }

  state(): ReturnType<Http2SessionManager["state"]> {
    return this.#current.state();
  }

  async request(...[method, path, headers, options]: Request): Promise<ClientHttp2Stream> {
    const { context, token } = this.credentials;
    const cancellable = this.#resets + (this.#calls.get(this.#current) ?? 0);
    if (context !== this.#context || cancellable >= CANCELLABLE_CALLS_MAX) this.renew();
    const manager = this.#current;
    const authorized = token === undefined ? headers : { authorization: `Bearer ${token}`, ...headers };
    this.#count(manager, 1);
    const stream = await manager.request(method, path, authorized, options).catch((error: unknown) => {
      this.#count(manager, -1);
      throw error;
    });
    stream.once("close", () => {
      if (stream.rstCode && manager === this.#current) this.#resets++;
      this.#count(manager, -1);
    });
    await this.#greeted(stream);
    return stream;
  }

  /** Whether the server is going away, and has said that it stopped short of this stream. */
  disowned(stream: ClientHttp2Stream): boolean {
    return (stream.id ?? Infinity) > (this.#sessionOf.get(stream)?.lastStreamId ?? Infinity);
  }

  notifyResponseByteRead(stream: ClientHttp2Stream): void {
    for (const manager of this.#calls.keys()) manager.notifyResponseByteRead(stream);
  }

  /** Makes later calls use a new connection. Calls in flight finish on the old one. */
  renew(): void {
    const retired = this.#current;
    this.#current = this.#open();
    this.#resets = 0;
    this.#count(retired, 0);
  }

  abort(): void {
    for (const manager of this.#calls.keys()) manager.abort();
  }

  /**
   * The kernel accepts connections for a server that is about to close its port, and then resets them. Holding
   * a request back until the server itself has answered makes it certain that such a call was not made.
   */
  async #greeted(stream: ClientHttp2Stream): Promise<void> {
    let failure: Error | undefined;
    stream.on("error", (error: Error) => (failure = error));
    if (stream.session) {
      const session = this.#follow(stream.session);
      this.#sessionOf.set(stream, session);
      await session.greeted;
    }
    if (stream.destroyed || stream.closed)
      throw failure ?? new ConnectError("the server closed the connection", Code.Unavailable);
  }

  #follow(session: Http2Session): Session {
    const known = this.#sessions.get(session);
    if (known) return known;
    const greeted = session.pendingSettingsAck
      ? new Promise((resolve) => session.once("localSettings", resolve).once("close", resolve))
      : Promise.resolve();
    const followed = { greeted, lastStreamId: Infinity };
    session.on("goaway", (_, lastStreamId: number) => (followed.lastStreamId = lastStreamId));
    // A broken session fails its calls at once, but emits its own error only when the socket has closed.
    // An abort in between takes Connect's listener away, and the error would crash the process.
    session.on("error", () => undefined);
    this.#sessions.set(session, followed);
    return followed;
  }

  #open(): Http2SessionManager {
    const secureContext = (this.#context = this.credentials.context);
    return new Http2SessionManager(
      this.authority,
      { pingIntervalMs: this.silenceMs, pingTimeoutMs: this.silenceMs },
      secureContext && { secureContext, rejectUnauthorized: true },
    );
  }

  #count(manager: Http2SessionManager, change: number): void {
    const calls = (this.#calls.get(manager) ?? 0) + change;
    this.#calls.set(manager, calls);
    if (calls > 0 || manager === this.#current) return;
    this.#calls.delete(manager);
    // Deferred, because this runs in a stream's close event, which Connect has yet to handle.
    setImmediate(() => manager.abort());
  }
}
