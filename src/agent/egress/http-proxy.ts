import { once } from "node:events";
import {
  Agent,
  type ClientRequest,
  createServer,
  IncomingMessage,
  request as httpRequest,
  type ServerResponse,
} from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { splice } from "../../network/splice.js";
import { hostnameIn } from "./hostname.js";
import { type Header, headersToForward } from "./http-headers.js";
import { asRefusal, type Destination, Refused } from "./refusal.js";

/** Requests that a program has sent without waiting for the answers. They are forwarded one at a time. */
export const PIPELINED_REQUESTS_MAX = 32;
/** Node's own 16 KiB would fail large cookies and tokens, which servers take. */
const HEADER_BYTES_MAX = 64 * 1024;
const WEBSOCKET: Header[] = [
  ["Connection", "Upgrade"],
  ["Upgrade", "websocket"],
];

/** What the proxy needs of the connection that it serves. */
export interface ProxyHost {
  /** The name that the program looked up, and the port that it connected to. */
  readonly destination: Destination;
  /** Throws `Refused` unless the request may go to `target`. Gives the headers that hold its secrets. */
  admit(request: IncomingMessage, target: Destination): Header[];
  dial(target: Destination): Promise<Socket>;
  record(refusal: Refused): void;
}

/**
 * Node hands over the connection of any request that asks for an upgrade, and leaves its body unparsed. Only a
 * WebSocket should get that: clients that offer HTTP/2 in this way expect an ordinary answer.
 */
class ProxiedRequest extends IncomingMessage {
  get upgrade(): boolean {
    return this.method === "GET" && this.headers.upgrade?.toLowerCase() === "websocket";
  }

  set upgrade(_: boolean) {
    // What Node's parser says is ignored.
  }
}

/** Forwards the requests of one connection, each to the host that it names. */
export class HttpProxy {
  readonly #client: Duplex;
  readonly #host: ProxyHost;
  /** Keeps one connection to the host of the last request. */
  readonly #agent = new Agent({ keepAlive: true });
  #lastHostname = "";
  #queue = Promise.resolve();
  #queued = 0;

  constructor(client: Duplex, host: ProxyHost) {
    this.#client = client;
    this.#host = host;
    this.#agent.createConnection = ({ host: hostname }, done) => {
      host.dial({ hostname: hostname ?? "", port: host.destination.port }).then(
        (socket) => done?.(null, socket),
        (error: unknown) => done?.(error as Error, undefined as never),
      );
      return undefined;
    };
  }

  /** Resolves once the program's connection has closed. */
  async serve(): Promise<void> {
    const options = { IncomingMessage: ProxiedRequest, maxHeaderSize: HEADER_BYTES_MAX, keepAliveTimeout: 0 };
    createServer({ ...options, requireHostHeader: false })
      .on("request", (request, response) => this.#enqueue(() => this.#forward(request, response)))
      .on("upgrade", (request, _, head) => this.#enqueue(() => this.#forwardWebSocket(request, head)))
      .once("clientError", (error: NodeJS.ErrnoException) => {
        const why = `the request is not valid HTTP/1 (${error.code ?? ""})`;
        if (this.#queued > 0 || !error.code?.startsWith("HPE_")) this.#client.destroy(error);
        else this.#refuse(new Refused(this.#host.destination, why, 400));
      })
      .on("clientError", () => undefined)
      .emit("connection", this.#client);
    if (!this.#client.closed) await new Promise((resolve) => this.#client.once("close", resolve));
    this.#agent.destroy();
  }

  #enqueue(forward: () => Promise<void>): void {
    if (++this.#queued > PIPELINED_REQUESTS_MAX) {
      this.#client.destroy(new Error("too many requests at once"));
      return;
    }
    this.#queue = this.#queue
      .then(() => (this.#client.writable ? forward() : undefined))
      .catch((error: unknown) => {
        if (error instanceof Refused) this.#refuse(error);
        else this.#client.destroy(error as Error);
      })
      .finally(() => this.#queued--);
  }

  async #forward(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { outgoing, target } = this.#send(request, []);
    request.pipe(outgoing);
    const [answer] = (await once(outgoing, "response").catch((error: unknown) => {
      // The host closed an idle connection just as it was used. Programs retry that, if it happens to them too.
      if (outgoing.reusedSocket) throw error;
      request.resume();
      throw asRefusal(error, target);
    })) as [IncomingMessage];
    response.sendDate = false;
    const headers = headersToForward(answer, ["transfer-encoding"]);
    response.writeHead(answer.statusCode ?? 0, answer.statusMessage, headers.flat());
    // The first event of a stream may be long in coming.
    if (answer.headers["content-length"] === undefined) response.flushHeaders();
    await pipeline(answer, response);
    // The host has answered before the end of the body. Drop the rest, or its connection would stay open.
    if (!outgoing.writableEnded) outgoing.destroy();
    request.unpipe().resume();
  }

  async #forwardWebSocket(request: IncomingMessage, early: Buffer): Promise<void> {
    const { outgoing, target } = this.#send(request, WEBSOCKET);
    outgoing.end();
    const [answer, socket, first] = (await Promise.race([
      once(outgoing, "upgrade"),
      once(outgoing, "response"),
    ]).catch((error: unknown) => {
      throw asRefusal(error, target);
    })) as [IncomingMessage] | [IncomingMessage, Socket, Buffer];
    const own: Header[] = socket ? WEBSOCKET : [["Connection", "close"]];
    const lines = [...headersToForward(answer, ["transfer-encoding"]), ...own].map((pair) => pair.join(": "));
    const status = `HTTP/1.1 ${answer.statusCode ?? 0} ${answer.statusMessage ?? ""}`;
    this.#client.write([status, ...lines, "", ""].join("\r\n"), "latin1");
    if (!socket) return pipeline(answer, this.#client.resume());
    socket.write(early);
    this.#client.write(first);
    splice(socket, this.#client, () => socket.destroy());
  }

  #send(request: IncomingMessage, own: Header[]): { outgoing: ClientRequest; target: Destination } {
    const { method, url: path = "", headersDistinct } = request;
    const { destination } = this.#host;
    // HTTP/1.0 has no Host.
    const [host = destination.hostname, ...others] = headersDistinct.host ?? [];
    const hostname = hostnameIn(host.replace(/:\d{1,5}$/, ""));
    if (!hostname || others.length > 0)
      throw new Refused(destination, "a request must have one Host, which is a name and not an address", 400);
    // A whole URL would name a second host, and servers prefer that one.
    if (!path.startsWith("/")) throw new Refused(destination, "a request must ask for a path", 400);
    const target = { hostname, port: destination.port };
    const replaced: Header[] = [["Host", host], ...this.#host.admit(request, target)];
    const dropped = replaced.map(([name]) => name);
    const headers = [...replaced, ...headersToForward(request, dropped), ...own].flat();
    if (hostname !== this.#lastHostname) this.#agent.destroy();
    this.#lastHostname = hostname;
    const options = { host: hostname, method, path, headers, maxHeaderSize: HEADER_BYTES_MAX };
    const outgoing = httpRequest({ ...options, agent: this.#agent }).on("error", () => undefined);
    return { outgoing, target };
  }

  #refuse(refusal: Refused): void {
    if (!this.#client.writable) return;
    this.#host.record(refusal);
    this.#client.end(refusal.response).resume();
  }
}
