/** Each takes a descriptor or two, and some buffers. */
export const SANDBOX_CONNECTIONS_MAX = 512;

/** Counts the connections to one sandbox, and says when it has had none for a while. */
export class SandboxConnections {
  readonly #report: (idleMs: number) => void;
  /** Those that came through the agent's port. Aborting one breaks it. */
  readonly #admitted = new Set<AbortController>();
  /** Those that the driver carries by itself, to the sandbox's `address`. */
  #direct = 0;
  #accepting = false;
  #idle = false;
  #idleAfterMs = 0;
  #lastUseMs = 0;
  #timer: NodeJS.Timeout | undefined;

  /** `report` is given the `idle_ms` of an IdleReport. */
  constructor(report: (idleMs: number) => void) {
    this.#report = report;
  }

  get idle(): boolean {
    return this.#idle;
  }

  /** Lets connections in. Idle time counts from now. */
  open(): void {
    this.#accepting = true;
    this.#used();
  }

  /** Breaks the connections, so that none waits on a workload that is frozen or gone, and refuses new ones. */
  close(): void {
    this.#accepting = false;
    clearTimeout(this.#timer);
    for (const connection of this.#admitted) connection.abort();
  }

  /** Counts a connection until its controller aborts. The caller aborts it at the end, and so does `close`. */
  admit(): AbortController | "not-running" | "full" {
    if (!this.#accepting) return "not-running";
    if (this.#admitted.size + this.#direct >= SANDBOX_CONNECTIONS_MAX) return "full";
    const connection = new AbortController();
    this.#admitted.add(connection);
    connection.signal.addEventListener("abort", () => {
      this.#admitted.delete(connection);
      this.#used();
    });
    this.#used();
    return connection;
  }

  countDirect(connections: number): void {
    this.#direct = connections;
    this.#used();
  }

  /** 0 turns the reports off. */
  reportIdleAfter(milliseconds: number): void {
    if (milliseconds === this.#idleAfterMs) return;
    this.#idleAfterMs = milliseconds;
    this.#updateIdle();
  }

  /** For a new stream to the server, which may have missed a report. */
  reportAgain(): void {
    if (this.#accepting && this.#idleAfterMs > 0) this.#send();
  }

  #used(): void {
    this.#lastUseMs = performance.now();
    this.#updateIdle();
  }

  #updateIdle(): void {
    if (!this.#accepting) return;
    clearTimeout(this.#timer);
    const unused = this.#idleAfterMs > 0 && this.#admitted.size + this.#direct === 0;
    const leftMs = this.#lastUseMs + this.#idleAfterMs - performance.now();
    if (unused && leftMs > 0) this.#timer = setTimeout(() => this.#updateIdle(), Math.ceil(leftMs)).unref();
    const idle = unused && leftMs <= 0;
    if (idle === this.#idle) return;
    this.#idle = idle;
    this.#send();
  }

  #send(): void {
    this.#report(this.#idle ? performance.now() - this.#lastUseMs : 0);
  }
}
