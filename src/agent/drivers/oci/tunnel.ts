import type { ChildProcessByStdio } from "node:child_process";
import { once, setMaxListeners } from "node:events";
import type { Readable, Writable } from "node:stream";
import { Frame, HEADER_BYTES, TunnelChannel, WINDOW_BYTES } from "./tunnel-channel.js";

/** Each connection takes a descriptor on both sides, and up to a window of memory. */
export const CONNECTIONS_MAX = 512;
/** More than all the channels' windows together, outbound too, so it is reached only if the sandbox's end has stopped reading. */
const UNSENT_BYTES_MAX = 2 * CONNECTIONS_MAX * WINDOW_BYTES;
/** A workload that keeps killing the sandbox's end must not keep the worker busy starting it. */
const RESTART_PAUSE_MS = 1000;
/** The sandbox's end exits within milliseconds of the end of its input, unless the workload has stopped it. */
const EXIT_MS_MAX = 1000;
/** A sandbox that floods the tunnel with small frames is made to wait, so that it cannot keep the agent busy. */
const FRAMES_PER_MS_MAX = 200;
/** A query or a new connection is as much work for the agent as this many other frames. */
const OUTBOUND_FRAME_WEIGHT = 50;
/** The ids from here up belong to the channels that the sandbox opens. */
const OUTBOUND_IDS = 2 ** 31;
const SOCKET_ADDRESS_BYTES = 16;
const FRAMES_WITH_BODY = [Frame.DATA, Frame.ACCEPTED, Frame.DNS];

/** The runtime's `exec` of tunnel.pl. */
export type TunnelProcess = ChildProcessByStdio<Writable, Readable, null>;

/** Takes what programs in the sandbox send out. It must bound the channels that it keeps. */
export interface TunnelListener {
  accept(channel: TunnelChannel, address: string, port: number): void;
  answer(query: Buffer): Promise<Buffer | undefined>;
  /** Says that the sandbox's end has begun to listen, or that the workload has one of its ports. */
  started(portsFree: boolean): void;
}

/** Carries connections to and from a sandbox's loopback over the pipes of one process, so no host socket is mounted there. */
export class Tunnel {
  readonly #spawn: () => TunnelProcess;
  readonly #channels = new Map<number, TunnelChannel>();
  readonly #outbound = new Map<number, TunnelChannel>();
  #listening: { readonly port: number; readonly listener: TunnelListener } | undefined;
  #restart: NodeJS.Timeout | undefined;
  #process: TunnelProcess | undefined;
  #startedMs = -Infinity;
  #lastId = 0;
  #open = false;
  /** Aborts when a hold ends. */
  #hold: AbortSignal | undefined;

  constructor(spawn: () => TunnelProcess) {
    this.#spawn = spawn;
  }

  /** Allows connections. The first one starts the sandbox's end. */
  open(): void {
    this.#open = true;
    this.#startedMs = -Infinity;
  }

  /** Keeps `released` and `dial` waiting during `work`, in which the sandbox can take no new connection. */
  async holding<Result>(work: () => Promise<Result>): Promise<Result> {
    const hold = new AbortController();
    this.#hold = hold.signal;
    setMaxListeners(0, hold.signal);
    try {
      return await work();
    } finally {
      hold.abort();
    }
  }

  async released(signal?: AbortSignal): Promise<void> {
    if (this.#hold && !this.#hold.aborted) await once(this.#hold, "abort", { signal });
  }

  /** Undefined if the tunnel is closed or full, or has only just broken. */
  connect(port: number): TunnelChannel | undefined {
    if (!this.#open || this.#channels.size >= CONNECTIONS_MAX) return undefined;
    if (!this.#process && performance.now() - this.#startedMs < RESTART_PAUSE_MS) return undefined;
    const process = this.#process ?? this.#start();
    const id = (this.#lastId = (this.#lastId + 1) % OUTBOUND_IDS);
    const channel = this.#addChannel(process, id);
    this.#write(process, Frame.OPEN, id, port);
    return channel;
  }

  /** Keeps the sandbox's end running and listening until `close`. */
  listen(port: number, listener: TunnelListener): void {
    if (!this.#open || this.#listening) return;
    this.#listening = { port, listener };
    if (this.#process) this.#write(this.#process, Frame.LISTEN, 0, port);
    else this.#startListening();
  }

  /** As `connect`, but resolves only once the workload has accepted the connection. */
  async dial(port: number, signal: AbortSignal): Promise<TunnelChannel> {
    await this.released(signal);
    const channel = this.connect(port);
    if (!channel) throw new Error("its tunnel is closed or full");
    channel.on("error", () => undefined);
    try {
      await once(channel, "connect", { signal });
      return channel;
    } catch (error) {
      channel.destroy();
      throw error;
    }
  }

  /** Breaks every connection, and asks the sandbox's end to exit. */
  async close(): Promise<void> {
    this.#open = false;
    this.#listening = undefined;
    clearTimeout(this.#restart);
    const process = this.#process;
    if (!process) return;
    this.#drop(process);
    await once(process, "exit", { signal: AbortSignal.timeout(EXIT_MS_MAX) }).catch(() => undefined);
  }

  #start(): TunnelProcess {
    clearTimeout(this.#restart);
    const process = (this.#process = this.#spawn());
    this.#startedMs = performance.now();
    const drop = (): void => this.#drop(process);
    let unread: Buffer = Buffer.alloc(0);
    process.on("error", drop).once("exit", drop);
    process.stdin.on("error", () => undefined);
    process.stdout.on("error", drop).on("data", (chunk: Buffer) => {
      try {
        const { rest, frames } = this.#deliver(
          process,
          unread.length > 0 ? Buffer.concat([unread, chunk]) : chunk,
        );
        unread = rest;
        if (frames < FRAMES_PER_MS_MAX) return;
        process.stdout.pause();
        setTimeout(() => process.stdout.resume(), frames / FRAMES_PER_MS_MAX);
      } catch {
        drop();
      }
    });
    if (this.#listening) this.#write(process, Frame.LISTEN, 0, this.#listening.port);
    return process;
  }

  #channelsFor(id: number): Map<number, TunnelChannel> {
    return id < OUTBOUND_IDS ? this.#channels : this.#outbound;
  }

  #addChannel(process: TunnelProcess, id: number): TunnelChannel {
    const channels = this.#channelsFor(id);
    const channel = new TunnelChannel((type, value, body) => this.#write(process, type, id, value, body));
    channels.set(id, channel);
    return channel.once("close", () => channels.get(id) === channel && channels.delete(id));
  }

  /** Hands each whole frame to its channel. */
  #deliver(process: TunnelProcess, bytes: Buffer): { rest: Buffer; frames: number } {
    let frames = 0;
    for (; bytes.length >= HEADER_BYTES; frames++) {
      const type = bytes.readUInt8(0);
      if (!isFrame(type)) throw new Error("not a frame");
      const value = bytes.readUInt32BE(5);
      const size = HEADER_BYTES + (FRAMES_WITH_BODY.includes(type) ? value : 0);
      if (size > HEADER_BYTES + WINDOW_BYTES) throw new Error("the frame is larger than a window");
      if (bytes.length < size) break;
      // A copy, or a few unread bytes could each keep a whole chunk in memory.
      const body = Buffer.from(bytes.subarray(HEADER_BYTES, size));
      const id = bytes.readUInt32BE(1);
      if (type < Frame.LISTEN) {
        this.#channelsFor(id).get(id)?.receive(type, value, body);
      } else {
        this.#deliverOutbound(process, { type, id, value, body });
        frames += OUTBOUND_FRAME_WEIGHT;
      }
      bytes = bytes.subarray(size);
    }
    return { rest: bytes, frames };
  }

  #deliverOutbound(
    process: TunnelProcess,
    { type, id, value, body }: { type: Frame; id: number; value: number; body: Buffer },
  ): void {
    const listener = this.#listening?.listener;
    if (!listener) throw new Error("the sandbox's end was not asked to listen");
    if (type === Frame.LISTEN) {
      listener.started(value === 1);
    } else if (type === Frame.DNS) {
      void listener.answer(body.subarray(SOCKET_ADDRESS_BYTES)).then((answer) => {
        const reply = answer && Buffer.concat([body.subarray(0, SOCKET_ADDRESS_BYTES), answer]);
        if (reply) this.#write(process, Frame.DNS, 0, reply.length, reply);
      });
    } else {
      if (id < OUTBOUND_IDS || this.#outbound.has(id) || body.length !== 6)
        throw new Error("not a new channel");
      listener.accept(this.#addChannel(process, id), body.subarray(2).join("."), body.readUInt16BE());
    }
  }

  #write(process: TunnelProcess, type: Frame, id: number, value: number, body?: Buffer): void {
    if (process !== this.#process) return;
    const header = Buffer.allocUnsafe(HEADER_BYTES);
    header.writeUInt32BE(value, header.writeUInt32BE(id, header.writeUInt8(type)));
    process.stdin.write(body ? Buffer.concat([header, body]) : header);
    if (process.stdin.writableLength > UNSENT_BYTES_MAX) this.#drop(process);
  }

  #drop(process: TunnelProcess): void {
    if (process !== this.#process) return;
    this.#process = undefined;
    process.stdin.destroy();
    process.stdout.destroy();
    setTimeout(() => process.kill("SIGKILL"), EXIT_MS_MAX).unref();
    for (const channel of [...this.#channels.values(), ...this.#outbound.values()])
      channel.destroy(new Error("the tunnel has closed"));
    this.#startListeningLater();
  }

  #startListening(): void {
    try {
      this.#start();
    } catch {
      // The start writes a file, and the disk may be full.
      this.#startListeningLater();
    }
  }

  #startListeningLater(): void {
    if (this.#listening) this.#restart = setTimeout(() => this.#startListening(), RESTART_PAUSE_MS);
  }
}

function isFrame(type: number): type is Frame {
  return type in Frame;
}
