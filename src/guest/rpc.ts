import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { ByteReader, collect } from "./byte-reader.js";
import { END_OF_STREAM, envelope, readEnvelope } from "./envelope.js";
import { GuestError, invalid } from "./errors.js";
import { Fields } from "./fields.js";

// The Connect protocol, with JSON over HTTP/1.1. It is written out here because the guest loads no library.

/** A message is held whole, and counts against the sandbox's memory. */
const MESSAGE_BYTES_MAX = 8 * 2 ** 20;
const PING_SECONDS_DEFAULT = 90;
/** Node's timers fire at once if they are set for longer. */
const TIMER_MS_MAX = 2 ** 31 - 1;

export type Route = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

/** The guest's end of a stream of answers. */
export interface Stream {
  readonly request: IncomingMessage;
  /** Aborted when the caller leaves, or its deadline passes. */
  readonly signal: AbortSignal;
  /** Waits while the caller is slow to read. */
  send(message: object): Promise<void>;
}

export function unary(
  method: (message: Fields, request: IncomingMessage) => Promise<object> | object,
): Route {
  return async (request, response) => {
    checkEncoding(request, "application/json");
    try {
      const message = Fields.parse(await collect(bodyOf(request), MESSAGE_BYTES_MAX));
      sendJson(response, 200, await method(message, request));
    } catch (error) {
      const { status, code, message } = GuestError.from(error);
      sendJson(response, status, { code, message });
    }
  };
}

/** `ping` is the message that is sent at intervals, so that proxies keep a quiet stream open. */
export function serverStream(
  ping: object,
  method: (message: Fields, stream: Stream) => Promise<void>,
): Route {
  return streaming(ping, async (messages, stream) => {
    let only: Fields | undefined;
    for await (const message of messages) {
      if (only) throw invalid("this method takes one message");
      only = message;
    }
    if (!only) throw invalid("this method takes one message");
    await method(only, stream);
  });
}

export function clientStream(method: (messages: AsyncIterable<Fields>) => Promise<object>): Route {
  return streaming(undefined, async (messages, stream) => stream.send(await method(messages)));
}

function streaming(
  ping: object | undefined,
  method: (messages: AsyncIterable<Fields>, stream: Stream) => Promise<void>,
): Route {
  return async (request, response) => {
    checkEncoding(request, "application/connect+json");
    const ended = new AbortController();
    const { signal } = ended;
    response.on("close", () => ended.abort());
    response.setHeader("Content-Type", "application/connect+json");

    const timeoutMs = timeoutOf(request);
    const expire = (): void => ended.abort(new GuestError("deadline_exceeded", "the time limit has passed"));
    const deadline = timeoutMs && setTimeout(expire, timeoutMs);
    const pingSeconds = numberHeader(request, "keepalive-ping-interval") || PING_SECONDS_DEFAULT;
    const pings = setInterval(
      () => {
        if (ping && response.headersSent && !response.writableNeedDrain) response.write(framed(ping));
      },
      Math.min(1000 * pingSeconds, TIMER_MS_MAX),
    );

    async function send(message: object): Promise<void> {
      signal.throwIfAborted();
      if (!response.write(framed(message))) await once(response, "drain", { signal });
    }

    try {
      await method(messagesOf(request), { request, signal, send });
      response.end(framed({}, END_OF_STREAM));
    } catch (error) {
      const { code, message } = GuestError.from(signal.aborted ? signal.reason : error);
      response.end(framed({ error: { code, message } }, END_OF_STREAM));
    } finally {
      clearTimeout(deadline);
      clearInterval(pings);
    }
  };
}

/** The caller's time limit in milliseconds, or 0 if it has none. */
export function timeoutOf(request: IncomingMessage): number {
  return Math.min(numberHeader(request, "connect-timeout-ms"), TIMER_MS_MAX);
}

export function header(request: IncomingMessage, name: string): string {
  return request.headersDistinct[name]?.[0] ?? "";
}

/** A request's body. A reader that stops early leaves the connection open, so that it can still send its error. */
export function bodyOf(request: IncomingMessage): AsyncIterable<Buffer> {
  return { [Symbol.asyncIterator]: () => request.iterator({ destroyOnReturn: false }) };
}

export function sendJson(response: ServerResponse, status: number, body: object): void {
  response.statusCode = status;
  response.setHeader("Content-Type", "application/json").end(JSON.stringify(body));
}

function numberHeader(request: IncomingMessage, name: string): number {
  const text = header(request, name);
  if (!/^\d{0,10}$/.test(text)) throw invalid(`the header ${name} must be a whole number`);
  return Number(text);
}

function checkEncoding(request: IncomingMessage, contentType: string): void {
  const compression = header(request, "content-encoding") || header(request, "connect-content-encoding");
  if (
    header(request, "content-type").split(";")[0] !== contentType ||
    !["", "identity"].includes(compression)
  )
    throw new GuestError("unimplemented", `send ${contentType}, with no compression`, 415);
}

async function* messagesOf(request: IncomingMessage): AsyncGenerator<Fields> {
  const reader = new ByteReader(bodyOf(request));
  while (!(await reader.atEnd())) yield Fields.parse((await readEnvelope(reader, MESSAGE_BYTES_MAX)).json);
}

function framed(message: object, flags = 0): Buffer {
  return envelope(flags, JSON.stringify(message));
}
