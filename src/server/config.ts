import type { Settings } from "../domain/ledger.js";

export interface ServerConfig extends Settings {
  /** HOST:PORT for gRPC. Port 0 takes a free one. */
  readonly listen: string;
  /** HOST:PORT for Connect, gRPC-Web, metrics and health. */
  readonly httpListen: string;
  /** The path of a SQLite file, or a postgres:// URL. */
  readonly db: string;
  /** How long the start waits for the database. */
  readonly dbTimeoutMs: number;
  /** The classes that workers and templates may name. Empty allows any. */
  readonly sandboxClasses: readonly string[];
  /** Paths of PEM files. With the first two, both ports speak TLS. */
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly clientCa?: string;
  /** The path of the policy. With one, every caller must prove who they are. */
  readonly policy?: string;
  /** The path of the keys that encrypt secrets. Without it, none can be stored. */
  readonly secretKey?: string;
  /** Allows addresses other than loopback without TLS and a policy. */
  readonly insecure: boolean;
  /** How long a stopping server goes on serving while unready, so that load balancers can turn away from it. */
  readonly shutdownDelayMs: number;
  /** How many atespaces get series of their own. By default 100, or none with a policy, since anyone may scrape. */
  readonly metricsAtespaces?: number;
  /** Writes that may wait for a commit before more are turned away. */
  readonly writeQueueMax: number;
  /** How many revisions back a watch can resume. */
  readonly logRevisionsKept?: number;
  /** In place of those in `LIMITS`. */
  readonly timeLimits?: Partial<TimeLimits>;
}

export type TimeLimits = Readonly<Record<"handshakeMs" | "requestMs" | "idleMs" | "finishCallsMs", number>>;

export const DEFAULT_CONFIG: ServerConfig = {
  listen: "127.0.0.1:7480",
  httpListen: "127.0.0.1:7481",
  db: "berth.db",
  dbTimeoutMs: 30_000,
  placement: "spread",
  requireAgents: false,
  fairShare: false,
  sandboxClasses: [],
  insecure: false,
  shutdownDelayMs: 0,
  workerGraceMs: 30_000,
  operationTimeoutMs: 120_000,
  // Room for every worker of a large fleet to register at once; at full speed, a few seconds of work.
  writeQueueMax: 20_000,
};

/** What one caller or connection may take. Each is far above real use. The policy can change the last three. */
export const LIMITS = {
  /** Before and after decompression. */
  messageBytes: 4 * 1024 * 1024,
  /** Fields and list items in a request, at any depth. The fullest valid template has about 106,000. */
  requestValues: 200_000,
  /** Of those, inner messages and map entries. That template has about 36,000. */
  requestMessages: 50_000,
  requestDepth: 100,
  /** Failures to authenticate, from one address. Each costs an audit line. */
  failuresPerSecond: 1000,
  handshakeMs: 10_000,
  /** From the first byte of a request to its last. */
  requestMs: 30_000,
  /** For a connection with no call on it. */
  idleMs: 5 * 60_000,
  /** For the calls in flight when the server stops: well inside the 30 s that orchestrators allow. */
  finishCallsMs: 10_000,
  /** Calls of any kind on one gRPC connection. HTTP/2 makes a client queue the rest. */
  callsPerConnection: 10_000,
  callsPerSecond: 20_000,
  streamsPerCaller: 4000,
  streamsPerConnection: 2000,
} as const;
