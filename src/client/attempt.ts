import { type ClientHttp2Stream, constants } from "node:http2";
import type { Transport } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import type { SessionManager } from "./sessions.js";

/** One try of one call. It keeps the call's HTTP/2 stream, which knows more of a failure than Connect's error does. */
export class Attempt {
  readonly transport: Transport;
  #stream: ClientHttp2Stream | undefined;

  constructor(private readonly sessions: SessionManager) {
    const { authority } = sessions;
    this.transport = createGrpcTransport({
      baseUrl: authority,
      sessionManager: {
        authority,
        request: async (...request) => (this.#stream = await sessions.request(...request)),
        notifyResponseByteRead: (stream) => sessions.notifyResponseByteRead(stream),
      },
    });
  }

  /** Whether the request was given a stream to be written to. */
  get begun(): boolean {
    return this.#stream !== undefined;
  }

  /** Whether the server has said that it did not process the call, as it does while it stops (RFC 9113, 8.7). */
  get refused(): boolean {
    const stream = this.#stream;
    return (
      stream !== undefined &&
      (stream.rstCode === constants.NGHTTP2_REFUSED_STREAM || this.sessions.disowned(stream))
    );
  }
}
