import { randomBytes } from "node:crypto";
import { StringDecoder } from "node:string_decoder";
import { type CallOptions, Code, ConnectError } from "@connectrpc/connect";
import { Process } from "../../../gen/process/process_pb.js";
import { hostNameOf } from "../../model/gateway-names.js";
import { DEFAULT_ATESPACE } from "../../model/names.js";
import type { Ref } from "../../model/refs.js";
import { afterOtherOperations } from "../after-others.js";
import type { BerthClient } from "../client.js";
import { isFromBerth } from "../errors.js";
import { type ConnectorOptions, ENTER_MS_DEFAULT } from "./connector.js";
import { COLLECTED_BYTES_DEFAULT, SandboxFiles } from "./files.js";
import { GuestHttp } from "./guest-http.js";
import { call } from "./guest-rpc.js";
import { exitOf, type ProcessExit, SandboxProcess, type StartOptions } from "./process.js";
import { hasCode, SandboxError } from "./sandbox-error.js";

const GATEWAY_DEFAULT = "http://localhost:7482";

export interface SandboxOptions extends ConnectorOptions {
  readonly atespace?: string;
  /** For `url`: the gateway's scheme, domain and port, which is `http://localhost:7482` by default. */
  readonly gateway?: string;
}

export interface CreateSandboxOptions extends SandboxOptions {
  /** An interactive template, by its name in the same atespace or in full. */
  readonly template: string | Ref;
  /** The default is a random one. */
  readonly name?: string;
  readonly labels?: Readonly<Record<string, string>>;
  readonly env?: Readonly<Record<string, string>>;
  readonly idleSuspendSeconds?: number;
  readonly ttlSeconds?: number;
  readonly publicPorts?: number[];
  readonly signal?: AbortSignal;
}

export interface ExecOptions extends Omit<StartOptions, "stdin"> {
  /** All of the command's input. */
  readonly stdin?: string | Uint8Array;
  /** The most output to collect, 64 MiB by default. A command that writes more is killed, and `exec` rejects. */
  readonly maxBytes?: number;
}

export interface ExecResult extends ProcessExit {
  readonly stdout: string;
  readonly stderr: string;
}

export interface ProcessSummary {
  readonly pid: number;
  readonly command: readonly string[];
  readonly hasTerminal: boolean;
  /** Undefined while it runs. */
  readonly exit?: ProcessExit;
}

/** An actor with an interactive template. Each use of its commands or files wakes it. */
export class Sandbox {
  readonly actor: Ref;
  readonly files: SandboxFiles;
  readonly #client: BerthClient;
  readonly #options: SandboxOptions;
  readonly #http: GuestHttp;

  /** Stands for an actor that exists already. It makes no call until it is used. */
  constructor(client: BerthClient, name: string, options: SandboxOptions = {}) {
    this.actor = { atespace: options.atespace ?? DEFAULT_ATESPACE, name };
    this.#client = client;
    this.#options = options;
    this.#http = new GuestHttp(client, this.actor, options);
    this.files = new SandboxFiles(this.#http);
  }

  /** Creates an actor and waits until it runs. One that does not start is deleted again. */
  static async create(client: BerthClient, options: CreateSandboxOptions): Promise<Sandbox> {
    const { template, labels, env = {}, idleSuspendSeconds, ttlSeconds, publicPorts, signal } = options;
    const sandbox = new Sandbox(client, options.name ?? `sandbox-${randomBytes(6).toString("hex")}`, options);
    await client.control.createActor({
      actor: {
        metadata: sandbox.actor,
        actorTemplate: typeof template === "string" ? { ...sandbox.actor, name: template } : template,
        env: Object.entries(env).map(([name, value]) => ({ name, value })),
        labels,
        idleSuspendSeconds,
        ttlSeconds,
        publicPorts,
      },
    });
    try {
      await sandbox.#http.enter(signal);
      return sandbox;
    } catch (error) {
      await sandbox.delete().catch(() => undefined);
      throw error;
    }
  }

  /** As the constructor, but it wakes the actor now, and so rejects if there is none. */
  static async connect(client: BerthClient, name: string, options: SandboxOptions = {}): Promise<Sandbox> {
    const sandbox = new Sandbox(client, name, options);
    await sandbox.#http.enter();
    return sandbox;
  }

  /**
   * Runs a command to its end, and collects its output. A status other than 0 is a result, not an error.
   * A string is run by `/bin/sh`. If this rejects because of `signal` or `maxBytes`, the command is killed.
   */
  async exec(command: string | readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    const { stdin, maxBytes = COLLECTED_BYTES_DEFAULT } = options;
    const running = await this.start(command, { ...options, stdin: stdin !== undefined });
    const decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
    const text = { stdout: "", stderr: "" };

    async function gather(): Promise<void> {
      let total = 0;
      for await (const { stream, bytes } of running.output()) {
        total += bytes.length;
        if (total > maxBytes)
          throw new SandboxError(
            "resource_exhausted",
            `the output is over ${maxBytes} bytes; stream it with start()`,
          );
        text[stream] += decoders[stream].write(Buffer.from(bytes));
      }
    }

    try {
      await Promise.all([gather(), stdin !== undefined && feed(running, [stdin])]);
    } catch (error) {
      if (options.signal?.aborted || hasCode(error, "resource_exhausted"))
        await running.kill("SIGKILL").catch(() => false);
      await running.detach();
      throw error;
    }
    const [stdout, stderr] = [text.stdout + decoders.stdout.end(), text.stderr + decoders.stderr.end()];
    return { ...(await running.wait()), stdout, stderr };
  }

  /** Starts a command whose output is streamed. It goes on running if `signal` aborts. */
  start(command: string | readonly string[], options: StartOptions = {}): Promise<SandboxProcess> {
    return SandboxProcess.start(
      this.#http,
      typeof command === "string" ? ["/bin/sh", "-c", command] : command,
      options,
    );
  }

  /** Attaches to a command that was started earlier. Its output begins with all that the sandbox has kept. */
  attach(pid: number, { signal }: { readonly signal?: AbortSignal } = {}): Promise<SandboxProcess> {
    return SandboxProcess.attach(this.#http, pid, signal);
  }

  /** The commands that are running, and those that ended last. */
  async processes(): Promise<ProcessSummary[]> {
    const { processes } = await call(this.#http, Process.method.list, { includeEnded: true });
    return processes.map(({ pid, config, terminal, end }) => ({
      pid,
      command: config ? [config.cmd, ...config.args] : [],
      hasTerminal: terminal,
      exit: end && exitOf(end),
    }));
  }

  /** Where a gateway serves one of the sandbox's ports. */
  url(port: number): string {
    const { gateway = GATEWAY_DEFAULT } = this.#options;
    if (!/^https?:\/\/[^[]*[a-z]/i.test(gateway))
      throw new TypeError(`the option gateway must be a URL with a domain name, such as ${GATEWAY_DEFAULT}`);
    const url = new URL(gateway);
    url.hostname = hostNameOf({ actor: this.actor, port }, url.hostname);
    return url.origin;
  }

  /** Saves the sandbox and frees its slot. Its next use wakes it. */
  async suspend(): Promise<void> {
    await this.#afterOthers((options) => this.#client.control.suspendActor({ actor: this.actor }, options));
  }

  /** Deletes the actor with all its files, in whatever state it is. It is no error if it has gone already. */
  async delete(): Promise<void> {
    try {
      const request = { actor: this.actor, anyState: true };
      await this.#afterOthers((options) => this.#client.control.deleteActor(request, options));
    } catch (error) {
      if (!isFromBerth(error) || ConnectError.from(error).code !== Code.NotFound) throw error;
    }
  }

  async #afterOthers(operate: (options: CallOptions) => Promise<unknown>): Promise<void> {
    const timeoutMs = this.#options.timeoutMs ?? ENTER_MS_DEFAULT;
    await afterOtherOperations(() => operate({ timeoutMs }), timeoutMs);
  }
}

/** Sends a command all of its input. It is no error if the command stops reading, or ends, before that. */
export async function feed(
  running: SandboxProcess,
  input: AsyncIterable<Uint8Array> | Iterable<string | Uint8Array>,
): Promise<void> {
  try {
    for await (const data of input) await running.write(data);
    await running.closeInput();
  } catch (error) {
    if (!hasCode(error, "not_found", "failed_precondition")) throw error;
  }
}
