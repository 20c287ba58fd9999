import { appendFileSync, constants, openSync, readFileSync, readSync, renameSync, statSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { codeOf, PRIVATE_FILE } from "../../host/files.js";
import { OutputFollowers } from "../../host/output-followers.js";
import { lastBytes, OutputTail } from "../../host/output-tail.js";
import { runTool } from "../../host/run-tool.js";

/** The log is rotated at this size. One older file is kept, so there is always enough for `berth logs`. */
const FILE_BYTES_MAX = 256 * 1024;
/** The capacity of a pipe on Linux. */
const PIPE_BYTES = 64 * 1024;
/** A workload that floods is made to wait, so that it cannot keep the agent busy: about 4 MB a second. */
const BYTES_PER_MS_MAX = 4096;

/**
 * The end of a sandbox's output, on disk. It comes through a named pipe that the sandbox holds open for
 * reading too, so with no agent there the output waits in the pipe, and nothing is lost or grows.
 */
export class OutputLog {
  readonly pipe: string;
  readonly #file: string;
  readonly #followers = new OutputFollowers();
  #reader: { readonly fd: number; readonly socket: Socket } | undefined;

  constructor(directory: string) {
    this.pipe = join(directory, "output.pipe");
    this.#file = join(directory, "output");
  }

  async create(): Promise<void> {
    await runTool("mkfifo", ["--mode=600", this.pipe]);
    this.follow();
  }

  follow(): void {
    const fd = openSync(this.pipe, constants.O_RDWR | constants.O_NONBLOCK);
    const socket = new Socket({ fd, readable: true, writable: false });
    this.#reader = { fd, socket };
    socket.on("error", () => undefined);
    socket.on("data", (chunk: Buffer) => {
      this.#append(chunk);
      socket.pause();
      setTimeout(() => socket.resume(), chunk.length / BYTES_PER_MS_MAX);
    });
  }

  last(bytesMax: number): Uint8Array {
    this.#drain();
    const files = [`${this.#file}.old`, this.#file];
    const bytes = Buffer.concat(files.flatMap((file) => unless("ENOENT", () => readFileSync(file)) ?? []));
    return lastBytes(bytes, bytesMax);
  }

  /** As `SandboxDriver.followOutput`. */
  addFollower(bytesMax: number): Readable | undefined {
    return this.#followers.add(this.last(bytesMax));
  }

  /** Says what happened, and then what the workload last said. */
  explain(event: string): string {
    const tail = new OutputTail();
    tail.append(this.last(PIPE_BYTES));
    return tail.explain(event);
  }

  /** Says that the run is over, so that followers can tell that from an agent that has gone away. */
  end(): void {
    this.close();
    this.#followers.end();
  }

  close(): void {
    this.#drain();
    this.#reader?.socket.destroy();
  }

  #drain(): void {
    if (!this.#reader || this.#reader.socket.destroyed) return;
    const { fd, socket } = this.#reader;
    // Reading hands what the stream has buffered to the listener.
    while (socket.read() !== null);
    const buffer = Buffer.allocUnsafe(PIPE_BYTES);
    const count = unless("EAGAIN", () => readSync(fd, buffer));
    if (count) this.#append(buffer.subarray(0, count));
  }

  #append(chunk: Buffer): void {
    this.#followers.append(chunk);
    try {
      appendFileSync(this.#file, chunk, { mode: PRIVATE_FILE });
      if (statSync(this.#file).size >= FILE_BYTES_MAX) renameSync(this.#file, `${this.#file}.old`);
    } catch {
      // A full disk costs the output, and must not stop the workload or the agent.
    }
  }
}

function unless<Result>(code: string, call: () => Result): Result | undefined {
  try {
    return call();
  } catch (error) {
    if (codeOf(error) !== code) throw error;
    return undefined;
  }
}
