import { once } from "node:events";
import { Duplex } from "node:stream";
import { createServer, type TlsOptions, type TLSSocket } from "node:tls";
import type { KeyPair } from "../../pki/certificates.js";

/** The first byte of every TLS connection. */
export const TLS_HANDSHAKE = 0x16;
/** A ClientHello with post-quantum keys has 2 KiB. */
export const HELLO_BYTES_MAX = 32 * 1024;
const HANDSHAKE_TIMEOUT_MS = 30_000;

/**
 * The server name in a connection's ClientHello, or undefined if there is no such name or no such message.
 * The bytes are put back, and nothing is written: Node's TLS reads a copy, and is dropped before it can answer.
 */
export async function peekServerName(stream: Duplex): Promise<string | undefined> {
  const copy = new Duplex({ read: () => undefined, write: (_chunk, _encoding, done) => done() });
  const seen: Buffer[] = [];
  let bytes = 0;
  const finish = (): void => void copy.push(null);
  function feed(chunk: Buffer): void {
    seen.push(chunk);
    copy.push(chunk.subarray(0, HELLO_BYTES_MAX - bytes));
    if ((bytes += chunk.length) < HELLO_BYTES_MAX) return;
    stream.pause();
    finish();
  }
  stream.on("data", feed).once("end", finish).once("close", finish);
  const name = await new Promise<string | undefined>((resolve) => {
    handshake(copy, { SNICallback: resolve }).catch(() => resolve(undefined));
  });
  stream.pause().off("data", feed).off("end", finish).off("close", finish);
  copy.destroy();
  if (!stream.readableEnded) stream.unshift(Buffer.concat(seen));
  return name;
}

/** Answers a connection's handshake in the name of its host. HTTP/2 is not offered. */
export function intercept(stream: Duplex, certificate: KeyPair): Promise<TLSSocket> {
  return handshake(stream, { ...certificate, ALPNProtocols: ["http/1.1", "http/1.0"] });
}

async function handshake(stream: Duplex, options: TlsOptions): Promise<TLSSocket> {
  if (stream.destroyed) throw new Error("the connection has closed");
  // Otherwise a client that hangs up in the middle would be waited for.
  stream.allowHalfOpen = false;
  const server = createServer({ ...options, handshakeTimeout: HANDSHAKE_TIMEOUT_MS });
  const secured = once(server, "secureConnection");
  server.once("tlsClientError", (error) => server.listenerCount("error") > 0 && server.emit("error", error));
  server.emit("connection", stream);
  const [socket] = (await secured) as [TLSSocket];
  return socket.on("error", () => undefined);
}
