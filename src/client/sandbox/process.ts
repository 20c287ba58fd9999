import { randomUUID } from "node:crypto";
import { constants } from "node:os";
import { Process, type ProcessEvent, type ProcessEvent_EndEvent } from "../../../gen/process/process_pb.js";
import { messageOf } from "../../model/text.js";
import { base64, type GuestHttp, type GuestOptions, retryOnDisconnect } from "./guest-http.js";
import { call, stream } from "./guest-rpc.js";
import { hasCode, SandboxError } from "./sandbox-error.js";

/** A quarter of what the guest sends before it waits, so that output flows while an acknowledgement travels. */
const ACKNOWLEDGE_BYTES = 256 * 1024;
const INPUT_CHUNK_BYTES = 256 * 1024;
/** A guest that does not hear of a departure finds out by itself, so it is not waited for long. */
const LEAVE_MS_MAX = 2000;

export interface TerminalSize {
  readonly cols: number;
  readonly rows: number;
}

export interface StartOptions extends GuestOptions {
  /** These win over the actor's variables. */
  readonly env?: Readonly<Record<string, string>>;
  readonly cwd?: string;
  /** Keeps the input open for `write`. A terminal's always is. */
  readonly stdin?: boolean;
  /** Gives the command a terminal, whose output all comes as `stdout`. */
  readonly pty?: TerminalSize;
  /** Kills the command after this long. There is no limit by default. */
  readonly timeoutMs?: number;
}

export interface ProcessOutput {
  readonly stream: "stdout" | "stderr";
  readonly bytes: Uint8Array;
}

export interface ProcessExit {
  /** As in a shell: 128 plus the signal's number, if a signal ended the command. */
  readonly exitCode: number;
  readonly signal?: string;
}

type Events = AsyncGenerator<{ event?: ProcessEvent }, void>;

/** A command in a sandbox. Read its `output`, `wait` for it, or `detach`: until then it holds a connection. */
export class SandboxProcess {
  pid = 0;
  hasTerminal = false;
  /** Whether the start of the output had been dropped before this attached. */
  outputLost = false;
  readonly #http: GuestHttp;
  readonly #reader = randomUUID();
  readonly #callerSignal: AbortSignal | undefined;
  #attachment = new AbortController();
  /** Aborted with the attachment, or by the caller. */
  #signal: AbortSignal;
  #events: Events | undefined;
  #position = 0n;
  #acknowledged = 0n;
  #exit: ProcessExit | undefined;
  #writes: Promise<unknown> = Promise.resolve();

  private constructor(http: GuestHttp, signal: AbortSignal | undefined) {
    this.#http = http;
    this.#callerSignal = signal;
    this.#signal = this.#eitherSignal();
  }

  static async start(
    http: GuestHttp,
    command: readonly string[],
    options: StartOptions,
  ): Promise<SandboxProcess> {
    const { env, cwd, stdin = false, pty, timeoutMs, user, signal } = options;
    const [cmd, ...args] = command;
    const started = new SandboxProcess(http, signal);
    const reader = started.#reader;
    const request = {
      process: { cmd, args, envs: env, cwd },
      pty: pty && { size: pty },
      stdin,
      reader,
      requestId: reader,
    };
    const headers = {
      "berth-env": base64(JSON.stringify(await http.enter(signal))),
      ...(timeoutMs && { "connect-timeout-ms": String(Math.ceil(timeoutMs)) }),
    };
    const open = (): Events =>
      stream(http, Process.method.start, request, { headers, user, signal: started.#signal });
    started.#checkWhole(await retryOnDisconnect(() => started.#open(open()), signal));
    return started;
  }

  static async attach(http: GuestHttp, pid: number, signal?: AbortSignal): Promise<SandboxProcess> {
    const attached = new SandboxProcess(http, signal);
    attached.pid = pid;
    attached.outputLost = await retryOnDisconnect(() => attached.#connect({ noWake: false }), signal);
    return attached;
  }

  /**
   * The output, from where the last reading stopped to the command's end. A slow reader slows the command.
   * A broken connection is made again, with no byte lost or repeated. A suspend is not undone: that rejects with
   * the code `aborted`, and `reattach` goes on from there.
   */
  async *output(): AsyncGenerator<ProcessOutput, void> {
    while (!this.#exit) {
      const event = await retryOnDisconnect(() => this.#next(), this.#signal);
      if (event.case === "end") {
        this.#exit = exitOf(event.value);
        await this.#events?.next().catch(() => undefined);
        this.#attachment.abort(new SandboxError("not_found", `process ${this.pid} has ended`));
      } else if (event.case === "data" && event.value.output.case) {
        const { output, position } = event.value;
        this.#position = position;
        yield { stream: output.case === "stderr" ? "stderr" : "stdout", bytes: output.value };
      }
    }
  }

  /** Waits for the command's end, and throws away the output that has not been read. */
  async wait(): Promise<ProcessExit> {
    const output = this.output();
    while (!this.#exit) await output.next();
    return this.#exit;
  }

  /** Resolves once the command's input has taken the data. Writes arrive in order, each exactly once. */
  write(data: string | Uint8Array): Promise<void> {
    const bytes = Buffer.from(data);
    return this.#inTurn(async () => {
      for (let at = 0; at < bytes.length; at += INPUT_CHUNK_BYTES) {
        const input = {
          input: { case: "stdin" as const, value: bytes.subarray(at, at + INPUT_CHUNK_BYTES) },
        };
        const request = { ...this.#selector, input, requestId: randomUUID() };
        await call(this.#http, Process.method.sendInput, request, { signal: this.#signal, patient: true });
      }
    });
  }

  /** Ends the input. A terminal is sent Ctrl-D. */
  closeInput(): Promise<void> {
    if (this.hasTerminal) return this.write("\x04");
    return this.#inTurn(async () => {
      await call(this.#http, Process.method.closeStdin, this.#selector, { signal: this.#signal });
    });
  }

  async resize(size: TerminalSize): Promise<void> {
    await call(
      this.#http,
      Process.method.update,
      { ...this.#selector, pty: { size } },
      { signal: this.#signal },
    );
  }

  /** Signals the command's process group. False means that it had ended already. */
  async kill(signal: `SIG${string}` = "SIGTERM"): Promise<boolean> {
    const number = Object.entries(constants.signals).find(([name]) => name === signal)?.[1];
    if (!number) throw new SandboxError("invalid_argument", `there is no signal ${signal}`);
    try {
      await call(this.#http, Process.method.sendSignal, {
        ...this.#selector,
        // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- the guest takes any signal's number.
        signal: number,
        requestId: randomUUID(),
      });
      return true;
    } catch (error) {
      if (hasCode(error, "not_found")) return false;
      throw error;
    }
  }

  /** Leaves the command running. Whatever is reading or writing rejects with the code `canceled`. */
  async detach(): Promise<void> {
    if (this.#attachment.signal.aborted) return;
    this.#attachment.abort(new SandboxError("canceled", `detached from process ${this.pid}`));
    const request = { ...this.#selector, reader: this.#reader, leave: true };
    const options = { noWake: true, signal: AbortSignal.timeout(LEAVE_MS_MAX) };
    await call(this.#http, Process.method.acknowledge, request, options).catch(() => undefined);
  }

  /** After a suspend or a `detach`, wakes the actor and goes on with the output where it stopped. */
  async reattach(): Promise<void> {
    if (this.#exit) return;
    this.#attachment.abort(new SandboxError("canceled", `attached to process ${this.pid} again`));
    this.#attachment = new AbortController();
    this.#signal = this.#eitherSignal();
    this.#checkWhole(await retryOnDisconnect(() => this.#connect({ noWake: false }), this.#signal));
  }

  get #selector(): { process: { selector: { case: "pid"; value: number } } } {
    return { process: { selector: { case: "pid", value: this.pid } } };
  }

  #eitherSignal(): AbortSignal {
    return AbortSignal.any([this.#attachment.signal, ...(this.#callerSignal ? [this.#callerSignal] : [])]);
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#writes.then(work);
    this.#writes = done.catch(() => undefined);
    return done;
  }

  /** Reads a stream's first event, and says whether output was lost. */
  async #open(events: Events): Promise<boolean> {
    const event = (await events.next()).value?.event?.event;
    if (event?.case !== "start") {
      await events.return();
      throw new SandboxError("internal", "the guest did not say which process it had attached to");
    }
    this.pid = event.value.pid;
    this.hasTerminal = event.value.terminal;
    this.#events = events;
    this.#acknowledged = this.#position;
    return event.value.outputLost;
  }

  #connect({ noWake }: { noWake: boolean }): Promise<boolean> {
    const request = { ...this.#selector, reader: this.#reader, position: this.#position };
    return this.#open(stream(this.#http, Process.method.connect, request, { noWake, signal: this.#signal }));
  }

  #checkWhole(lost: boolean): void {
    if (!lost) return;
    const message = `process ${this.pid} wrote more than the sandbox keeps while nothing was attached, so some output is lost`;
    const error = new SandboxError("data_loss", message);
    this.#attachment.abort(error);
    throw error;
  }

  async #next(): Promise<ProcessEvent["event"]> {
    this.#signal.throwIfAborted();
    try {
      if (!this.#events) this.#checkWhole(await this.#connect({ noWake: true }));
      if (this.#position - this.#acknowledged >= ACKNOWLEDGE_BYTES) await this.#acknowledge();
      const next = await this.#events?.next();
      if (!next?.value)
        throw new SandboxError("internal", `the guest did not say how process ${this.pid} ended`);
      return next.value.event?.event ?? { case: undefined };
    } catch (cause) {
      await this.#events?.return();
      this.#events = undefined;
      if (cause instanceof SandboxError || this.#signal.aborted) throw cause;
      throw new SandboxError("aborted", `lost the connection to process ${this.pid}: ${messageOf(cause)}`, {
        cause,
      });
    }
  }

  async #acknowledge(): Promise<void> {
    const request = { ...this.#selector, reader: this.#reader, position: this.#position };
    try {
      await call(this.#http, Process.method.acknowledge, request, { noWake: true, signal: this.#signal });
    } catch (error) {
      // The guest may forget a process that has ended while the last of its output is still on the way.
      if (!hasCode(error, "not_found")) throw error;
    }
    this.#acknowledged = request.position;
  }
}

export function exitOf({ exitCode, signal }: ProcessEvent_EndEvent): ProcessExit {
  if (!signal) return { exitCode };
  const name = Object.entries(constants.signals).find(([, number]) => number === signal)?.[0];
  return { exitCode: 128 + signal, signal: name ?? `SIG${signal}` };
}
