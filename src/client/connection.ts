import { Code, ConnectError, createClient, type Transport } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { Health, HealthCheckResponse_ServingStatus } from "../../gen/health/v1/health_pb.js";
import type { Credentials } from "./credentials.js";
import { SessionManager } from "./sessions.js";

/** A quiet watch looks just like a frozen server. After this long a ping asks, and after as long again the calls fail. */
const SILENCE_MS_MAX = 20_000;
/** The same where there is another replica to turn to, so that giving up is cheap. */
const REPLICA_SILENCE_MS_MAX = 5000;
/** For connecting and one health check: room for a lost SYN, and for a replica that is merely busy. */
const PROBE_TIMEOUT_MS = 3000;

/** The way to one address. Every connection of a client is made here. */
export class Connection {
  readonly transport: Transport;
  readonly #address: string;
  readonly #sessions: SessionManager;
  #trustedUntilMs = 0;
  #probe: Promise<boolean> | undefined;

  constructor(address: string, credentials: Credentials, { alone }: { readonly alone: boolean }) {
    const baseUrl = `${credentials.secure ? "https" : "http"}://${address}`;
    const silenceMs = alone ? SILENCE_MS_MAX : REPLICA_SILENCE_MS_MAX;
    this.#address = address;
    this.#sessions = new SessionManager(baseUrl, silenceMs, credentials);
    this.transport = createGrpcTransport({ baseUrl, sessionManager: this.#sessions });
  }

  /** Whether it is open, and the server has answered on it lately. */
  get trusted(): boolean {
    const state = this.#sessions.state();
    return (state === "open" || state === "idle") && performance.now() < this.#trustedUntilMs;
  }

  trust(): void {
    this.#trustedUntilMs = performance.now() + REPLICA_SILENCE_MS_MAX;
  }

  distrust(): void {
    this.#trustedUntilMs = 0;
  }

  /**
   * Whether the server is ready. Rejects if it does not answer. Connecting alone would prove nothing, since
   * the kernel accepts for a frozen process, and a write that was sent there could not be sent elsewhere.
   */
  probe(): Promise<boolean> {
    return (this.#probe ??= this.#checkHealth().finally(() => (this.#probe = undefined)));
  }

  /** A server judges a certificate once for each connection, so only a new one can get another verdict. */
  renew(): void {
    this.#sessions.renew();
  }

  close(): void {
    this.distrust();
    this.#probe = undefined;
    this.#sessions.abort();
  }

  async #checkHealth(): Promise<boolean> {
    try {
      const { status } = await createClient(Health, this.transport).check(
        {},
        { timeoutMs: PROBE_TIMEOUT_MS },
      );
      return status === HealthCheckResponse_ServingStatus.SERVING;
    } catch (thrown) {
      const error = ConnectError.from(thrown);
      // A proxy may pass on Berth's own services and no others.
      if (error.code === Code.Unimplemented) return true;
      if (this.#sessions.state() === "connecting") this.#sessions.abort();
      const why = error.code === Code.DeadlineExceeded ? "no answer in time" : error.rawMessage;
      throw new ConnectError(`${this.#address}: ${why}`, Code.Unavailable, undefined, undefined, error);
    }
  }
}
