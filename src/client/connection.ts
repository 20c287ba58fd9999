import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { Health, HealthCheckResponse_ServingStatus } from "../../gen/health/v1/health_pb.js";
import { Attempt } from "./attempt.js";
import type { Credentials } from "./credentials.js";
import { SessionManager } from "./sessions.js";

/** A quiet watch looks like a frozen server. After this long a ping is sent, and if that takes as long, the calls fail. */
const SILENCE_MS_MAX = 20_000;
/** The same limit for a client with several replicas. It is shorter, because giving up on one costs little. */
const REPLICA_SILENCE_MS_MAX = 5000;
/** For connecting and one health check: room for a lost SYN, and for a replica that is merely busy. */
const PROBE_TIMEOUT_MS = 3000;

/** The connection to one address, and whether the server there is answering. */
export class Connection {
  readonly #address: string;
  readonly #sessions: SessionManager;
  #probeDueMs = 0;
  #probe: Promise<boolean> | undefined;

  constructor(address: string, credentials: Credentials, { alone }: { readonly alone: boolean }) {
    const baseUrl = `${credentials.secure ? "https" : "http"}://${address}`;
    const silenceMs = alone ? SILENCE_MS_MAX : REPLICA_SILENCE_MS_MAX;
    this.#address = address;
    this.#sessions = new SessionManager(baseUrl, silenceMs, credentials);
  }

  attempt(): Attempt {
    return new Attempt(this.#sessions);
  }

  /** Whether it is open, and the server has answered on it lately. */
  get answeredLately(): boolean {
    const state = this.#sessions.state();
    return (state === "open" || state === "idle") && performance.now() < this.#probeDueMs;
  }

  markAnswered(): void {
    this.#probeDueMs = performance.now() + REPLICA_SILENCE_MS_MAX;
  }

  markFailed(): void {
    this.#probeDueMs = 0;
  }

  /**
   * Whether the server is ready. Rejects if it does not answer. Connecting would not be enough, because the
   * kernel accepts connections for a frozen process. A write sent there could not safely be sent elsewhere.
   */
  probe(): Promise<boolean> {
    return (this.#probe ??= this.#checkHealth().finally(() => (this.#probe = undefined)));
  }

  /** Makes later calls connect again, since a server checks a certificate only once for each connection. */
  renew(): void {
    this.#sessions.renew();
  }

  close(): void {
    this.markFailed();
    this.#probe = undefined;
    this.#sessions.abort();
  }

  async #checkHealth(): Promise<boolean> {
    try {
      const { status } = await createClient(Health, this.attempt().transport).check(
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
