import { Duplex } from "node:stream";

// A frame is a type (1 byte), a channel's id (4) and a value (4), in network order. DATA, ACCEPTED and DNS
// have a body of `value` bytes.

export enum Frame {
  /** From the agent: connect to the port `value` on the sandbox's loopback. The first CREDIT says that it worked. */
  OPEN = 1,
  /** `value` bytes follow. */
  DATA,
  /** The sender has no more data. A channel is over once both sides have said so. */
  END,
  /** The channel is over. Unless END came first, the data was cut short. */
  RESET,
  /** The other side may send `value` more bytes. The sandbox's end starts with a window's worth. */
  CREDIT,
  /**
   * From the agent: take outbound connections on the port `value`, and DNS queries. From the sandbox, in answer:
   * `value` is 1 if both ports were free.
   */
  LISTEN,
  /** From the sandbox: a new outbound channel. The body has the port (2) and the IPv4 address (4) that were dialled. */
  ACCEPTED,
  /** A query from the sandbox, or its answer, after the asker's socket address (16). It belongs to no channel. */
  DNS,
}

export const HEADER_BYTES = 9;
/**
 * The most that each side buffers for one channel. The sender then waits for credit, so that one connection
 * never holds up another.
 */
export const WINDOW_BYTES = 128 * 1024;

export type SendFrame = (type: Frame, value: number, body?: Buffer) => void;

/** One connection through the tunnel. It emits `connect` once the workload has accepted it. */
export class TunnelChannel extends Duplex {
  readonly #send: SendFrame;
  #connected = false;
  #credit = 0;
  /** Bytes received for which no credit has gone back yet. */
  #received = 0;
  #unsent: { bytes: Buffer; readonly done: () => void } | undefined;
  /** What arrives while the reader is busy, in one buffer, since many small ones would take far more memory. */
  #backlog: { readonly buffer: Buffer; length: number } | undefined;
  #readerWaits = false;
  #peerEnded = false;
  /** The error to end with, once the bytes that arrived before it have been read. */
  #cutShort: Error | undefined;

  constructor(send: SendFrame) {
    super({ readableHighWaterMark: 1 });
    this.#send = send;
  }

  /** Throws if the frame breaks the protocol. The workload can replace the sender, so nothing is taken on trust. */
  receive(type: Frame, value: number, body: Buffer): void {
    if (type === Frame.DATA && !this.#peerEnded && (this.#received += value) <= WINDOW_BYTES)
      this.#accept(body);
    else if (type === Frame.CREDIT && (this.#credit += value) <= WINDOW_BYTES) this.#credited();
    else if (type === Frame.END) this.#peerEnd();
    else if (type === Frame.RESET) this.#reset();
    else throw new Error("the sandbox's end of the tunnel broke the protocol");
  }

  override read(size?: number): unknown {
    const chunk: unknown = super.read(size);
    this.#failOnceRead();
    return chunk;
  }

  override _read(): void {
    this.#readerWaits = true;
    this.#pushBacklog();
    if (this.#received < WINDOW_BYTES / 2) return;
    this.#send(Frame.CREDIT, this.#received);
    this.#received = 0;
  }

  override _write(bytes: Buffer, _: string, done: () => void): void {
    this.#unsent = { bytes, done };
    this.#flush();
  }

  override _final(done: () => void): void {
    this.#send(Frame.END, 0);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (!this.#peerEnded || !this.writableFinished) this.#send(Frame.RESET, 0);
    done(error);
  }

  #accept(body: Buffer): void {
    if (this.#readerWaits) {
      this.#readerWaits = this.push(body);
    } else if (body.length > 0) {
      const backlog = (this.#backlog ??= { buffer: Buffer.allocUnsafe(WINDOW_BYTES), length: 0 });
      backlog.length += body.copy(backlog.buffer, backlog.length);
    }
  }

  #pushBacklog(): void {
    const backlog = this.#backlog;
    this.#backlog = undefined;
    if (backlog) this.#readerWaits = this.push(backlog.buffer.subarray(0, backlog.length));
  }

  #credited(): void {
    if (!this.#connected) this.emit("connect");
    this.#connected = true;
    this.#flush();
  }

  #flush(): void {
    const unsent = this.#unsent;
    if (!unsent || this.#credit === 0) return;
    const part = unsent.bytes.subarray(0, this.#credit);
    this.#credit -= part.length;
    this.#send(Frame.DATA, part.length, part);
    unsent.bytes = unsent.bytes.subarray(part.length);
    if (unsent.bytes.length > 0) return;
    this.#unsent = undefined;
    unsent.done();
  }

  #peerEnd(): void {
    this.#peerEnded = true;
    this.#pushBacklog();
    this.push(null);
  }

  /** What has arrived is still delivered, such as the answer to a request that the workload did not read to its end. */
  #reset(): void {
    this.#pushBacklog();
    if (!this.#connected) this.destroy(new Error("nothing listens on that port"));
    else if (this.readableEnded) this.destroy();
    else if (this.#peerEnded) this.once("end", () => this.destroy());
    else this.#cutShort = new Error("the workload reset the connection");
    this.#failOnceRead();
  }

  #failOnceRead(): void {
    if (this.#cutShort && this.readableLength === 0) this.destroy(this.#cutShort);
  }
}
