// The part of HTTP/2 (RFC 9113) that calls with small requests need. A request through node:http2 costs more than
// the no-op server's answer to it, so that client would cap the baseline and flatter every ratio.
import { connect, type Socket } from "node:net";
import { connect as connectTls, type SecureContext } from "node:tls";
import hpack from "hpack.js";

const PREFACE = Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
const Frame = { data: 0, headers: 1, reset: 3, settings: 4, ping: 6, goAway: 7, windowUpdate: 8 } as const;
const Flag = { endStream: 1, acknowledge: 1, endHeaders: 4, padded: 8, priority: 32 } as const;
const INITIAL_WINDOW_SETTING = 4;

/** The protocol's defaults. */
const FRAME_HEADER_BYTES = 9;
const FRAME_PAYLOAD_BYTES_MAX = 16_384;
const DEFAULT_WINDOW_BYTES = 65_535;
const HEADER_TABLE = { table: { maxSize: 4096 } };

/** Larger than any answer, so that the server never waits for this client. */
const RECEIVE_WINDOW_BYTES = 2 ** 30;

/** Longer than an audit of a million actors, so silence for this long means that the server is stuck. */
const SILENCE_MS_MAX = 120_000;

export interface ConnectOptions {
  /** For mutual TLS. Without them the connection is plaintext. */
  readonly credentials?: SecureContext;
  /** For calls that are meant to go unanswered for long. */
  readonly silenceMsMax?: number;
}

export interface Header {
  readonly name: string;
  readonly value: string;
}

/** Hears the server's side of one stream. Exactly one of `ended` and `failed` comes last. */
export interface Listener {
  /** Headers and trailers alike. */
  header(header: Header): void;
  data(chunk: Buffer): void;
  ended(): void;
  failed(error: Error): void;
}

/** Sends the next part of a stream's request. */
export type Send = (body: Buffer, last: boolean) => void;

interface Stream {
  readonly id: number;
  readonly listener: Listener;
  sendWindowBytes: number;
}

export class Http2Client {
  readonly #socket: Socket;
  readonly #compressor = hpack.compressor.create(HEADER_TABLE);
  readonly #decompressor = hpack.decompressor.create(HEADER_TABLE);
  /** Parts of requests that wait for the server to open its window. */
  readonly #waiting: { stream: Stream; body: Buffer; last: boolean }[] = [];
  readonly #open = new Map<number, Stream>();
  #nextStream = 1;
  #sendWindowBytes = DEFAULT_WINDOW_BYTES;
  #unreturnedBytes = 0;
  #input: Buffer = Buffer.alloc(0);
  #output: Buffer[] = [];
  #failure: Error | undefined;

  constructor(address: string, { credentials, silenceMsMax = SILENCE_MS_MAX }: ConnectOptions) {
    const { hostname, port } = new URL(`http://${address}`);
    const target = { host: hostname, port: Number(port) };
    this.#socket = credentials
      ? connectTls({ ...target, secureContext: credentials, ALPNProtocols: ["h2"] })
      : connect(target);
    this.#socket.setNoDelay().setTimeout(silenceMsMax);
    this.#socket.on("data", (chunk: Buffer) => this.#read(chunk));
    this.#socket.on("error", (error) => this.#fail(error));
    this.#socket.on("close", () => this.#fail(new Error("the server closed the connection")));
    this.#socket.on("timeout", () => {
      if (this.#open.size > 0) this.#fail(new Error(`no answer in ${silenceMsMax} ms`));
    });
    this.#decompressor.on("error", (error) => this.#fail(error));
    this.#socket.write(PREFACE);
    const setting = Buffer.concat([Buffer.of(0, INITIAL_WINDOW_SETTING), uint32(RECEIVE_WINDOW_BYTES)]);
    this.#write(Frame.settings, 0, 0, setting);
    this.#write(Frame.windowUpdate, 0, 0, uint32(RECEIVE_WINDOW_BYTES));
  }

  open(headers: readonly Header[], listener: Listener): Send {
    if (this.#failure) throw this.#failure;
    const stream = { id: this.#nextStream, listener, sendWindowBytes: DEFAULT_WINDOW_BYTES };
    this.#nextStream += 2;
    this.#open.set(stream.id, stream);
    this.#compressor.write(headers);
    this.#write(Frame.headers, Flag.endHeaders, stream.id, this.#compressor.read() as Buffer);
    return (body, last) => {
      if (body.length > FRAME_PAYLOAD_BYTES_MAX) throw new Error("a request must fit in one frame");
      this.#waiting.push({ stream, body, last });
      this.#sendWaiting();
    };
  }

  close(): void {
    this.#socket.destroy();
  }

  #sendWaiting(): void {
    for (let next = this.#waiting[0]; next; next = this.#waiting[0]) {
      const { stream, body, last } = next;
      if (body.length > Math.min(this.#sendWindowBytes, stream.sendWindowBytes)) return;
      this.#waiting.shift();
      this.#sendWindowBytes -= body.length;
      stream.sendWindowBytes -= body.length;
      this.#write(Frame.data, last ? Flag.endStream : 0, stream.id, body);
    }
  }

  /** All the frames of one turn of the event loop go out in one write. */
  #write(type: number, flags: number, stream: number, payload: Buffer): void {
    if (this.#output.length === 0) {
      setImmediate(() => {
        this.#socket.write(Buffer.concat(this.#output));
        this.#output = [];
      });
    }
    const header = Buffer.allocUnsafe(FRAME_HEADER_BYTES);
    header.writeUIntBE(payload.length, 0, 3);
    header.writeUInt8(type, 3);
    header.writeUInt8(flags, 4);
    header.writeUInt32BE(stream, 5);
    this.#output.push(header, payload);
  }

  #read(chunk: Buffer): void {
    const input = this.#input.length === 0 ? chunk : Buffer.concat([this.#input, chunk]);
    let start = 0;
    while (start + FRAME_HEADER_BYTES <= input.length) {
      const end = start + FRAME_HEADER_BYTES + input.readUIntBE(start, 3);
      if (end > input.length) break;
      const payload = input.subarray(start + FRAME_HEADER_BYTES, end);
      this.#receive(
        input.readUInt8(start + 3),
        input.readUInt8(start + 4),
        input.readUInt32BE(start + 5),
        payload,
      );
      start = end;
    }
    this.#input = input.subarray(start);
  }

  #receive(type: number, flags: number, stream: number, payload: Buffer): void {
    switch (type) {
      case Frame.data:
      case Frame.headers:
        return this.#receiveResponsePart(type, flags, stream, payload);
      case Frame.settings:
        if (!(flags & Flag.acknowledge)) this.#write(type, Flag.acknowledge, 0, Buffer.alloc(0));
        return;
      case Frame.ping:
        return this.#write(type, Flag.acknowledge, 0, payload);
      case Frame.windowUpdate:
        return this.#openWindow(stream, payload.readUInt32BE());
      case Frame.reset:
        if (this.#open.has(stream))
          this.#fail(new Error(`the server reset a call, code ${payload.readUInt32BE()}`));
        return;
      case Frame.goAway:
        return this.#fail(new Error(`the server ended the connection, code ${payload.readUInt32BE(4)}`));
    }
  }

  #openWindow(id: number, bytes: number): void {
    const stream = this.#open.get(id);
    if (stream) stream.sendWindowBytes += bytes;
    else if (id === 0) this.#sendWindowBytes += bytes;
    this.#sendWaiting();
  }

  #receiveResponsePart(type: number, flags: number, stream: number, payload: Buffer): void {
    const listener = this.#open.get(stream)?.listener;
    const continued = type === Frame.headers && !(flags & Flag.endHeaders);
    if (!listener || continued || flags & (Flag.padded | Flag.priority)) {
      return this.#fail(new Error("the server sent a frame that this client does not support"));
    }
    if (type === Frame.headers) {
      this.#decompressor.write(payload);
      this.#decompressor.execute();
      for (let header; (header = this.#decompressor.read() as Header | null);) listener.header(header);
    } else {
      listener.data(payload);
      this.#returnWindow(payload.length);
    }
    if (flags & Flag.endStream) {
      this.#open.delete(stream);
      listener.ended();
    }
  }

  #returnWindow(bytes: number): void {
    this.#unreturnedBytes += bytes;
    if (this.#unreturnedBytes < DEFAULT_WINDOW_BYTES) return;
    this.#write(Frame.windowUpdate, 0, 0, uint32(this.#unreturnedBytes));
    this.#unreturnedBytes = 0;
  }

  #fail(error: Error): void {
    this.#failure ??= error;
    for (const { listener } of this.#open.values()) listener.failed(this.#failure);
    this.#waiting.length = 0;
    this.#open.clear();
    this.#socket.destroy();
  }
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}
