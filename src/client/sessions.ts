import type { ClientHttp2Stream, Http2Session } from "node:http2";
import { Http2SessionManager } from "@connectrpc/connect-node";

/**
 * Connect's manager, made safe to abort after a failed call. A broken session fails its calls at once,
 * but emits its own error only when the socket has closed. An abort in between takes Connect's listener
 * away, and the error, which the calls have reported already, would crash the process.
 */
export class SessionManager extends Http2SessionManager {
  readonly #guarded = new WeakSet<Http2Session>();

  override async request(...call: Parameters<Http2SessionManager["request"]>): Promise<ClientHttp2Stream> {
    const stream = await super.request(...call);
    const { session } = stream;
    if (session && !this.#guarded.has(session)) this.#guarded.add(session.on("error", () => undefined));
    return stream;
  }
}
