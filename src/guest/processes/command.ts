import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { GuestError } from "../errors.js";
import type { Child, Exit, TerminalSize } from "./launch.js";
import { Output, type OutputName } from "./output.js";

/** A background job can hold the pipes open for ever, so output is read for only this long after a command exits. */
const LINGER_TICKS = 10;
const LINGER_TICK_MS = 100;
/** Input that the process has not read yet. A caller that waits for each answer never meets this. */
const INPUT_BYTES_MAX = 8 * 2 ** 20;

/** What a command was started with, as List shows it. */
interface Description {
  readonly config: object;
  readonly tag: string | undefined;
}

/** A command that the guest started. It belongs to no connection. */
export class Command {
  readonly output = new Output();
  readonly description: Description;
  /** Resolves when the command has exited, and its output is complete. */
  readonly ended: Promise<Exit>;
  exit: Exit | undefined;
  readonly #child: Child;

  constructor(child: Child, description: Description) {
    this.#child = child;
    this.description = description;
    // A failed write is reported to its own caller.
    child.input.on("error", () => undefined);
    this.ended = this.#run();
  }

  get pid(): number {
    return this.#child.pid;
  }

  get hasTerminal(): boolean {
    return this.#child.resize !== undefined;
  }

  /** Resolves once the system has taken the bytes, so a command that reads slowly slows the sender. */
  async write(bytes: Buffer): Promise<void> {
    const { input } = this.#child;
    if (input.writableLength > INPUT_BYTES_MAX)
      throw new GuestError("resource_exhausted", `process ${this.pid} has too much unread input`);
    const failed = !input.writable || (await new Promise<unknown>((resolve) => input.write(bytes, resolve)));
    if (failed) throw new GuestError("failed_precondition", `the input of process ${this.pid} is closed`);
  }

  closeInput(): void {
    if (this.hasTerminal)
      throw new GuestError("failed_precondition", "a terminal's input cannot be closed: send Ctrl-D");
    this.#child.input.end();
  }

  resize(size: TerminalSize): void {
    if (!this.#child.resize)
      throw new GuestError("failed_precondition", `process ${this.pid} has no terminal`);
    this.#child.resize(size);
  }

  /** Signals the command's whole process group. */
  signal(signal: number): void {
    try {
      process.kill(-this.pid, signal);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
    }
  }

  async #run(): Promise<Exit> {
    const copies = this.#child.outputs.map(([name, stream]) => this.#copy(name, stream));
    const drained = Promise.allSettled(copies).then(() => true);
    const exit = await this.#child.exited;
    this.#child.input.destroy();
    // Time spent waiting for a slow reader does not count, or the command's own last bytes could be dropped.
    for (let ticks = 0; ticks < LINGER_TICKS; ticks += this.output.full ? 0 : 1)
      if (await Promise.race([drained, sleep(LINGER_TICK_MS, false)])) break;
    this.exit = exit;
    this.output.close();
    return exit;
  }

  /** It reads on after the command has ended, so that a background job is not killed by SIGPIPE. */
  async #copy(name: OutputName, stream: Readable): Promise<void> {
    for await (const bytes of stream) await this.output.append(name, bytes as Buffer);
  }
}
