import type { ClientHttp2Stream, Http2Session } from "node:http2";
import type { SecureContext } from "node:tls";
import { Http2SessionManager } from "@connectrpc/connect-node";
import type { Credentials } from "./credentials.js";

type Request = Parameters<Http2SessionManager["request"]>;

/** One connection for new calls, and those made with earlier credentials until their calls have finished. */
export class SessionManager {
  readonly #guarded = new WeakSet<Http2Session>();
  /** Each connection that is current or in use, and how many calls are on it. */
  readonly #calls = new Map<Http2SessionManager, number>();
  #context: SecureContext | undefined;
  #current: Http2SessionManager;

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
    if (context !== this.#context) this.renew();
    const manager = this.#current;
    const authorized = token === undefined ? headers : { authorization: `Bearer ${token}`, ...headers };
    this.#count(manager, 1);
    try {
      const stream = await manager.request(method, path, authorized, options);
      // A broken session fails its calls at once, but emits its own error only when the socket has closed.
      // An abort in between takes Connect's listener away, and the error would crash the process.
      const { session } = stream;
      if (session && !this.#guarded.has(session)) this.#guarded.add(session.on("error", () => undefined));
      return stream.once("close", () => this.#count(manager, -1));
    } catch (error) {
      this.#count(manager, -1);
      throw error;
    }
  }

  notifyResponseByteRead(stream: ClientHttp2Stream): void {
    for (const manager of this.#calls.keys()) manager.notifyResponseByteRead(stream);
  }

  /** Makes later calls use a new connection. Calls in flight finish on the old one. */
  renew(): void {
    const retired = this.#current;
    this.#current = this.#open();
    this.#count(retired, 0);
  }

  abort(): void {
    for (const manager of this.#calls.keys()) manager.abort();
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
