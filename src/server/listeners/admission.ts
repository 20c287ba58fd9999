import type { Socket } from "node:net";

/** A port that never stops getting connections still serves some in the rest of each second. */
const GATHER_MS_EACH_SECOND = 750;
/** Few enough that their first calls fit in one commit. */
const GROUP_CONNECTIONS_MAX = 256;
/** Each takes milliseconds of cpu, and an agent needs several more turns to get its Welcome. */
const GROUP_HANDSHAKES_MAX = 4;
/** An agent waits 15 s for its Welcome, so one that is served later than this would hardly get it. */
const WAIT_MS_MAX = 10_000;
/** One host that is sent more handshakes than it can answer in time finishes none of them. */
const HANDSHAKES_PER_ADDRESS_MAX = 16;
/** After this long a handshake stops counting against its address, which other callers may share. */
const HANDSHAKE_COUNTED_MS = 1000;

export interface AdmissionOptions {
  /** How long a client has to begin its TLS handshake. Undefined on a port without TLS. */
  readonly handshakeMs: number | undefined;
  readonly serve: (socket: Socket) => void;
}

interface Waiting {
  readonly socket: Socket;
  readonly address: string | undefined;
  readonly sinceMs: number;
}

/**
 * Paces new connections, so that a fleet that comes back all at once gets in however slow the server is.
 *
 * 1. Node accepts one connection in each turn of its event loop, and serving makes turns long. So none is served
 *    until a turn brings no other. Otherwise they would wait in the kernel until their clients had given up.
 * 2. The newest are served first. In order of arrival, a long line would hold each until just too late.
 * 3. A turn serves one group. Its first calls share a commit, and open streams are heard between groups.
 */
export class Admission {
  readonly #options: AdmissionOptions;
  /** Oldest first. */
  #waiting: Waiting[] = [];
  /** By the peer's address, and then its port. */
  readonly #handshakes = new Map<string | undefined, Map<number | undefined, NodeJS.Timeout>>();
  #scheduled = false;
  #arrivedThisTurn = false;

  constructor(options: AdmissionOptions) {
    this.#options = options;
  }

  add(socket: Socket): void {
    // Nothing else listens until it is served, and a socket that fails destroys itself.
    socket.on("error", () => undefined);
    this.#arrivedThisTurn = true;
    const { handshakeMs } = this.#options;
    if (handshakeMs === undefined) {
      this.#enqueue(socket);
      return;
    }
    // Wait for the client's first bytes. A TLS socket that starts without any takes a 64 KB buffer, and keeps it.
    const silence = setTimeout(() => socket.destroy(), handshakeMs).unref();
    socket.once("readable", () => {
      clearTimeout(silence);
      this.#enqueue(socket);
    });
  }

  /** Says that the handshake of a served connection is over, or that it needs none. */
  ready({ remoteAddress, remotePort }: Pick<Socket, "remoteAddress" | "remotePort">): void {
    const ports = this.#handshakes.get(remoteAddress);
    clearTimeout(ports?.get(remotePort));
    if (!ports?.delete(remotePort)) return;
    if (ports.size === 0) this.#handshakes.delete(remoteAddress);
    this.#schedule();
  }

  /** Closes the connections that still wait. */
  close(): void {
    for (const { socket } of this.#waiting.splice(0)) socket.destroy();
  }

  #enqueue(socket: Socket): void {
    this.#waiting.push({ socket, address: socket.remoteAddress, sinceMs: performance.now() });
    this.#schedule();
  }

  #schedule(): void {
    if (this.#waiting.length === 0 || this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      const gathering = this.#arrivedThisTurn && performance.now() % 1000 < GATHER_MS_EACH_SECOND;
      this.#scheduled = false;
      this.#arrivedThisTurn = false;
      if (gathering) this.#schedule();
      else this.#serveGroup();
    });
  }

  #serveGroup(): void {
    const groupMax = this.#options.handshakeMs === undefined ? GROUP_CONNECTIONS_MAX : GROUP_HANDSHAKES_MAX;
    const staleMs = performance.now() - WAIT_MS_MAX;
    const left: Waiting[] = [];
    let served = 0;
    for (const waiting of this.#waiting.splice(0).reverse()) {
      const { socket, address, sinceMs } = waiting;
      if (socket.destroyed || sinceMs < staleMs) {
        socket.destroy();
      } else if (
        served < groupMax &&
        (this.#handshakes.get(address)?.size ?? 0) < HANDSHAKES_PER_ADDRESS_MAX
      ) {
        served++;
        this.#serve(socket);
      } else {
        left.push(waiting);
      }
    }
    this.#waiting = left.reverse();
    // After a smaller group, whatever is left waits for a handshake of its own address to end.
    if (served === groupMax) this.#schedule();
  }

  #serve(socket: Socket): void {
    const { remoteAddress, remotePort } = socket;
    const ready = (): void => this.ready({ remoteAddress, remotePort });
    const ports = this.#handshakes.get(remoteAddress) ?? new Map<number | undefined, NodeJS.Timeout>();
    this.#handshakes.set(
      remoteAddress,
      ports.set(remotePort, setTimeout(ready, HANDSHAKE_COUNTED_MS).unref()),
    );
    socket.on("close", ready);
    this.#options.serve(socket);
  }
}
