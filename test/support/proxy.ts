// Nothing here imports vitest: the fault run uses it too.
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

const LOOPBACK = "127.0.0.1";

/** What a client sends PostgreSQL to commit. */
export const COMMIT = "COMMIT\0";

type Fault = "cut" | "stall";

/** Starts a proxy, on a free loopback port, to another loopback port. */
export async function startProxy(targetPort: number): Promise<Proxy> {
  const proxy = new Proxy(targetPort);
  await proxy.listening;
  return proxy;
}

/** A TCP proxy whose links fail on demand. */
export class Proxy {
  readonly listening: Promise<unknown>;
  /** Changes what the server sends. */
  rewrite = (bytes: Buffer): Buffer => bytes;
  /** How long all that it carries is on its way, in each direction. Set it before the first link. */
  delayMs = 0;
  /** Where new links go. Those that are open stay where they are, as when a DNS name changes. */
  targetPort: number;
  readonly #server = createServer({ noDelay: true }, (client) => this.#link(client));
  readonly #sockets = new Set<Socket>();
  /** While stalled, what each link is to do once it is not. */
  #held: (() => void)[] | undefined;
  #trap: { texts: string[]; fault: Fault; sprung: () => void } | undefined;

  constructor(targetPort: number) {
    this.targetPort = targetPort;
    this.listening = once(this.#server.listen(0, LOOPBACK), "listening");
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  get openSockets(): number {
    return this.#sockets.size;
  }

  /** The same URL, by way of this proxy. */
  reroute(url: string): string {
    return url.replace(`:${this.targetPort}/`, `:${this.port}/`);
  }

  /** Carries nothing more, on new links either, not even a hang-up. Neither end sees an error. */
  stall(): void {
    this.#held ??= [];
  }

  /** Ends a stall, and delivers what it held up. */
  resume(): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const step of held) this.#carry(step);
  }

  /** Closes every link that is open. New ones work. */
  cut(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  /**
   * The next time that a client sends `text`, such as `COMMIT`, forwards it and then cuts that link or stalls
   * them all, so that the server acts and the client never hears. Resolves then. It cannot see through TLS.
   * Given several texts, it waits for each in turn and acts on the last.
   */
  after(text: string | readonly string[], fault: Fault): Promise<void> {
    return new Promise((sprung) => (this.#trap = { texts: [text].flat(), fault, sprung }));
  }

  /** Forgets an `after` that has not happened. Its promise never resolves. */
  disarm(): void {
    this.#trap = undefined;
  }

  async close(): Promise<void> {
    const closed = once(this.#server.close(), "close");
    this.cut();
    await closed;
  }

  #link(client: Socket): void {
    const server = connect({ host: LOOPBACK, port: this.targetPort, noDelay: true });
    for (const [from, to] of [
      [client, server],
      [server, client],
    ] as const) {
      this.#sockets.add(from);
      from.on("error", () => undefined);
      from.on("data", (bytes: Buffer) =>
        this.#send(() => {
          if (!to.writable) return;
          to.write(from === server ? this.rewrite(bytes) : bytes);
          if (from === client) this.#spring(client, bytes);
        }),
      );
      from.on("close", () => {
        this.#sockets.delete(from);
        this.#send(() => to.end());
      });
    }
  }

  #send(step: () => void): void {
    if (this.delayMs > 0) setTimeout(() => this.#carry(step), this.delayMs);
    else this.#carry(step);
  }

  #carry(step: () => void): void {
    if (this.#held) this.#held.push(step);
    else step();
  }

  #spring(client: Socket, sent: Buffer): void {
    if (!this.#trap) return;
    const { texts, fault, sprung } = this.#trap;
    while (texts.length > 0 && sent.includes(texts[0]!)) texts.shift();
    if (texts.length > 0) return;
    this.disarm();
    if (fault === "cut") client.destroy();
    else this.stall();
    sprung();
  }
}
