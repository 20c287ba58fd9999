import type { ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { constants } from "node:fs";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { type AddressInfo, connect, createServer, isIPv6, type Socket } from "node:net";
import { join } from "node:path";
import { SandboxFailure } from "../driver.js";
import { ignoring } from "../host/files.js";
import { OutputTail } from "../host/output-tail.js";
import { messageOf } from "../messages.js";
import type { Container } from "./container.js";
import { waitFor } from "../host/run-tool.js";
import { SOCKETS_MOUNT, toolCommand } from "./relay-tools.js";

/** Each is a process in the sandbox, and two descriptors in the agent. Further ones are closed at once. */
export const CONNECTIONS_MAX = 64;
/** How long an answer may pause once the caller has finished sending. */
const HALF_CLOSED_SECONDS_MAX = 60;
/** A caller whose host has gone must not hold its connection for ever. */
const KEEP_ALIVE_MS = 60_000;
/** A workload that keeps killing its relay must not keep the worker busy starting it. */
const RESTART_PAUSE_MS = 1000;
/** Linux's flag for a handle that only names a file. Node has no constant for it. */
const O_PATH = 0o10000000;

/** One run of socat inside the sandbox. */
interface Inside {
  readonly child: ChildProcess;
  readonly path: string;
  readonly sinceMs: number;
  socket?: FileHandle;
  /** Every process that it forked has ended too, since they all hold its output. */
  over: boolean;
}

/** Carries connections from a port of the host, through a unix socket, to a port on the sandbox's loopback. */
export class Relay {
  readonly #container: Container;
  readonly #sockets: string;
  readonly #port: number;
  readonly #callers = new Set<Socket>();
  readonly #server = createServer(
    { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS },
    (caller) => void this.#serve(caller),
  );
  #inside: Inside | undefined;
  #starting: Promise<void> | undefined;
  #open = false;
  /** Whether processes of an earlier run may be in the sandbox. */
  #leftovers: boolean;

  constructor(container: Container, sockets: string, port: number, { adopted }: { adopted: boolean }) {
    this.#container = container;
    this.#sockets = sockets;
    this.#port = port;
    this.#leftovers = adopted;
    this.#server.maxConnections = CONNECTIONS_MAX;
    this.#server.on("error", () => undefined);
  }

  /** Takes `port` if it is free, and otherwise any. */
  async listen(host: string, port = 0): Promise<{ address: string; port: number }> {
    try {
      await once(this.#server.listen(port, host), "listening");
    } catch (error) {
      if (port !== 0) return this.listen(host);
      const message = `cannot listen on ${host}: ${messageOf(error)}`;
      throw new SandboxFailure("NoFreePort", message, { workerFault: true });
    }
    const bound = (this.#server.address() as AddressInfo).port;
    return { address: `${isIPv6(host) ? `[${host}]` : host}:${bound}`, port: bound };
  }

  /** Lets callers in. The first one starts the inner end, unless `ready` has. */
  admit(): void {
    this.#open = true;
  }

  async ready(signal?: AbortSignal): Promise<void> {
    if (!this.#starting && this.#inside?.socket && !hasExited(this.#inside)) return;
    await (this.#starting ??= this.#start(signal).finally(() => (this.#starting = undefined)));
  }

  /** Ends every process of the relay in the sandbox. gVisor cannot restore a checkpoint that has one. */
  async withdraw(): Promise<void> {
    await this.#refuse();
    await this.#endInside();
  }

  /** Lets go of all that the agent holds. What is in the sandbox ends with it, or is the next agent's to end. */
  async close(): Promise<void> {
    this.#server.close();
    await this.#refuse();
    await this.#forget();
  }

  async #refuse(): Promise<void> {
    this.#open = false;
    for (const caller of this.#callers) caller.destroy();
    await this.#starting?.catch(() => undefined);
  }

  async #serve(caller: Socket): Promise<void> {
    this.#callers.add(caller);
    caller.on("error", () => undefined).once("close", () => this.#callers.delete(caller));
    const inner = await this.#connect(caller).catch(() => undefined);
    if (!inner || caller.destroyed) {
      inner?.destroy();
      return void caller.destroy();
    }
    inner.on("error", () => caller.destroy()).once("close", () => caller.destroySoon());
    // After an orderly end, the last of what the caller sent may still be on its way in.
    caller.once("close", () => (caller.readableEnded ? inner.destroySoon() : inner.destroy()));
    caller.pipe(inner).pipe(caller);
  }

  async #connect(caller: Socket): Promise<Socket> {
    const last = this.#inside;
    const tooSoon = last && hasExited(last) && performance.now() - last.sinceMs < RESTART_PAUSE_MS;
    if (!this.#open || (tooSoon && !this.#starting)) throw new Error("the relay is not running");
    await this.ready();
    // The socket exists a moment before it listens, and refuses callers until then.
    return waitFor("the relay to accept", async () => {
      const inside = this.#inside;
      if (!inside?.socket || hasExited(inside) || caller.destroyed) throw new Error("the call is over");
      // Through the handle, so that it no longer matters what the workload puts at the socket's path.
      const inner = connect({ path: `/proc/self/fd/${inside.socket.fd}`, allowHalfOpen: true });
      return once(inner, "connect").then(() => inner, ignoring("ECONNREFUSED", "EAGAIN"));
    });
  }

  async #start(signal: AbortSignal | undefined): Promise<void> {
    await this.#endInside();
    const name = randomUUID();
    const bound = 2 * CONNECTIONS_MAX;
    const listen = `UNIX-LISTEN:${SOCKETS_MOUNT}/${name},fork,max-children=${bound},backlog=${bound}`;
    const target = `TCP4:127.0.0.1:${this.#port},nodelay`;
    this.#leftovers = true;
    const child = await this.#container.spawnAsRelay(
      toolCommand("socat", `-t${HALF_CLOSED_SECONDS_MAX}`, listen, target),
    );
    const inside: Inside = {
      child,
      path: join(this.#sockets, name),
      sinceMs: performance.now(),
      over: false,
    };
    this.#inside = inside;
    const said = new OutputTail();
    child.stderr?.on("data", (chunk: Buffer) => inside.socket ?? said.append(chunk));
    child.on("error", () => undefined).once("close", () => (inside.over = true));
    const look = (): Promise<FileHandle | undefined> => {
      if (inside.over) throw new Error(said.explain("the relay ended"));
      return openSocket(inside.path);
    };
    inside.socket = await waitFor("the relay to listen", look, signal);
  }

  async #endInside(): Promise<void> {
    if (!this.#leftovers) return;
    const inside = this.#inside;
    // The relay has a user of its own and no capability, so this reaches all of it and nothing else.
    // It fails if there is none to kill.
    const kill = this.#container.runAsRelay(toolCommand("busybox", "kill", "-KILL", "-1"));
    await kill.catch(() => undefined);
    if (inside) await waitFor("the relay to end", () => inside.over);
    await this.#forget();
    this.#leftovers = false;
  }

  async #forget(): Promise<void> {
    const inside = this.#inside;
    if (!inside) return;
    this.#inside = undefined;
    inside.child.kill("SIGKILL");
    inside.child.stderr?.destroy();
    await inside.socket?.close();
    await unlink(inside.path).catch(ignoring("ENOENT", "EISDIR"));
  }
}

function hasExited({ child }: Inside): boolean {
  return child.exitCode !== null || child.signalCode !== null;
}

/** The workload can write to the socket's directory, and a link there could name any socket of the host. */
export async function openSocket(path: string): Promise<FileHandle | undefined> {
  const handle = await open(path, O_PATH | constants.O_NOFOLLOW).catch(ignoring("ENOENT"));
  if (!handle || (await handle.stat()).isSocket()) return handle;
  await handle.close();
  throw new Error("something else has taken the place of the relay's socket");
}
