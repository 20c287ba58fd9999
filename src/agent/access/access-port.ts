import { type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import type { Socket } from "node:net";
import { type Duplex, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { EARLIER_BYTES_HEADER, parsePort } from "../../model/gateway-names.js";
import { OUTPUT_BYTES_MAX } from "../../model/limits.js";
import { messageOf } from "../../model/text.js";
import { splice } from "../../network/splice.js";
import { type GrantScope, readGrant } from "../../pki/grants.js";
import type { SandboxDriver } from "../driver.js";
import { lastBytes } from "../host/output-tail.js";
import type { AccessListener } from "./listener.js";
import { SANDBOX_CONNECTIONS_MAX, type SandboxConnections } from "./sandbox-connections.js";

/** A connection waits its turn while the workload's backlog is full, and may have hundreds before it. */
const CONNECT_MS_MAX = 50_000;
/** Counted apart from connections, so that viewers cannot keep editors out. */
export const OUTPUT_READERS_MAX = 32;
/** A reader of output that takes nothing for this long is dropped. */
const READER_STALL_MS_MAX = 60_000;

const NOT_RUNNING = "the sandbox does not run here now";

/** A request that is turned down, with a status that berth.v1.Entrance explains. */
class Refused extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Serves the protocol that berth.v1.Entrance states. What comes from a sandbox is passed on, and never read. */
export class AccessPort {
  /** From the server's latest Welcome. It stays while there is no stream, so callers with grants still get in. */
  grantKey: Uint8Array = new Uint8Array();
  readonly listener: AccessListener;
  readonly #driver: SandboxDriver;
  readonly #connectionsOf: (sandboxId: string) => SandboxConnections | undefined;
  /** How many read each sandbox's output. */
  readonly #readers = new Map<string, number>();

  constructor(
    listener: AccessListener,
    driver: SandboxDriver,
    connectionsOf: (sandboxId: string) => SandboxConnections | undefined,
  ) {
    this.listener = listener;
    this.#driver = driver;
    this.#connectionsOf = connectionsOf;
    listener.server.on("connect", (request: IncomingMessage, _: Duplex, early: Buffer) => {
      request.socket.on("error", () => undefined).unshift(early);
      this.#connect(request).catch((error: unknown) => refuse(request.socket, error));
    });
    listener.server.on("request", (request, response) => {
      this.#sendOutput(request, response).catch((error: unknown) => {
        if (response.headersSent) response.destroy();
        else refuse(request.socket, error);
      });
    });
  }

  /** Gives the id of the sandbox that the request's grant is for. */
  #checkGrant({ headers }: IncomingMessage, needed: GrantScope): string {
    const text = headers.authorization?.replace(/^Bearer /, "") ?? "";
    // Anyone can sign with an empty key.
    const grant = this.grantKey.length > 0 ? readGrant(this.grantKey, text) : undefined;
    if (!grant) throw new Refused(401, "the grant is not valid here");
    if (grant.expiresAtMs <= Date.now())
      throw new Refused(401, "the grant has expired; if it is new, check the clock of the worker");
    if (grant.scope !== "all" && grant.scope !== needed)
      throw new Refused(
        403,
        `the grant does not cover ${needed === "output" ? "the output" : `port ${needed}`}`,
      );
    return grant.sandboxId;
  }

  async #connect(request: IncomingMessage): Promise<void> {
    const { socket, url = "" } = request;
    const port = parsePort(/^sandbox:(.*)$/.exec(url)?.[1] ?? "");
    if (port === undefined) throw new Refused(400, "use CONNECT sandbox:PORT");
    const sandboxId = this.#checkGrant(request, port);
    const connection = this.#connectionsOf(sandboxId)?.admit() ?? "not-running";
    if (connection === "not-running") throw new Refused(409, NOT_RUNNING);
    if (connection === "full")
      throw new Refused(503, `the sandbox has its limit of ${SANDBOX_CONNECTIONS_MAX} connections`);
    const tcp = this.listener.admit(socket);
    socket.once("close", () => connection.abort());

    const workload = await this.#dial(sandboxId, port, connection.signal);
    const reset = (): void => void tcp.resetAndDestroy();
    connection.signal.addEventListener("abort", () => {
      if (socket.destroyed) return;
      // The sandbox is being saved, or has ended. An answer that is whole is still delivered.
      if (socket.writableEnded) socket.destroySoon();
      else reset();
      workload.destroy();
    });
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    splice(socket, workload, reset);
  }

  async #dial(sandboxId: string, port: number, closed: AbortSignal): Promise<Duplex> {
    const attempt = new AbortController();
    const giveUp = (): void => attempt.abort();
    const timer = setTimeout(giveUp, CONNECT_MS_MAX);
    closed.addEventListener("abort", giveUp);
    try {
      const workload = await this.#driver.connect?.(sandboxId, port, attempt.signal);
      if (workload && !closed.aborted) return workload;
      workload?.destroy();
    } catch (error) {
      const why = attempt.signal.aborted ? "it did not accept the connection in time" : messageOf(error);
      if (!closed.aborted) throw new Refused(502, `cannot connect to port ${port} of the sandbox: ${why}`);
    } finally {
      clearTimeout(timer);
      closed.removeEventListener("abort", giveUp);
    }
    throw new Refused(409, NOT_RUNNING);
  }

  async #sendOutput(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [path, search] = (request.url ?? "").split("?");
    const query = new URLSearchParams(search);
    const bytes = query.get("bytes") ?? String(OUTPUT_BYTES_MAX);
    if (request.method !== "GET" || path !== "/output" || !/^\d+$/.test(bytes))
      throw new Refused(400, "use CONNECT sandbox:PORT, or GET /output?bytes=N");
    const sandboxId = this.#checkGrant(request, "output");
    if ((this.#readers.get(sandboxId) ?? 0) >= OUTPUT_READERS_MAX)
      throw new Refused(503, `the sandbox's output has its limit of ${OUTPUT_READERS_MAX} readers`);
    const { socket } = request;
    this.listener.admit(socket);
    this.#countReaders(sandboxId, 1);
    socket.once("close", () => this.#countReaders(sandboxId, -1));
    response.setTimeout(READER_STALL_MS_MAX, () => socket.writableLength > 0 && socket.destroy());

    const bytesMax = Math.min(Number(bytes), OUTPUT_BYTES_MAX);
    const follow = query.get("follow") === "1";
    const output = await this.#output(sandboxId, bytesMax, follow);
    if (follow) response.setHeader(EARLIER_BYTES_HEADER, output.readableLength);
    response
      .writeHead(200, { "content-type": "application/octet-stream", connection: "close" })
      .flushHeaders();
    await pipeline(output, response);
  }

  async #output(sandboxId: string, bytesMax: number, follow: boolean): Promise<Readable> {
    const driver = this.#driver;
    if (!driver.output || (follow && !driver.followOutput))
      throw new Refused(501, `the worker's driver cannot ${follow ? "follow" : "give"} a sandbox's output`);
    const followed = follow ? driver.followOutput?.(sandboxId, bytesMax) : undefined;
    if (followed) return followed;
    const output = follow ? undefined : await driver.output(sandboxId, bytesMax);
    if (!output) throw new Refused(409, NOT_RUNNING);
    return Readable.from([lastBytes(output, bytesMax)]);
  }

  #countReaders(sandboxId: string, change: number): void {
    const readers = (this.#readers.get(sandboxId) ?? 0) + change;
    if (readers > 0) this.#readers.set(sandboxId, readers);
    else this.#readers.delete(sandboxId);
  }
}

function refuse(socket: Socket, error: unknown): void {
  const status = error instanceof Refused ? error.status : 500;
  const body = `${messageOf(error)}\n`;
  const head = [
    `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ""}`,
    "content-type: text/plain; charset=utf-8",
    `content-length: ${Buffer.byteLength(body)}`,
    "connection: close",
  ];
  socket.write(`${head.join("\r\n")}\r\n\r\n${body}`);
  socket.resume().destroySoon();
}
