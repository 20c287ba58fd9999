import type { Settings } from "../domain/ledger.js";
import type { Policy } from "../scheduler/shape.js";

export interface ServerConfig extends Settings {
  /** HOST:PORT for gRPC. Port 0 takes a free one. */
  readonly listen: string;
  /** HOST:PORT for Connect, gRPC-Web, metrics and health. */
  readonly httpListen: string;
  /** The path of a SQLite file, or a postgres:// URL. */
  readonly db: string;
  /** How long the start waits for the database. */
  readonly dbTimeoutMs: number;
  readonly placement: Policy;
  /** The classes that workers and templates may name. Empty allows any. */
  readonly sandboxClasses: readonly string[];
  /** Allows addresses other than loopback. */
  readonly insecure: boolean;
  /** Writes that may wait for a commit before more are turned away. */
  readonly writeQueueMax: number;
  /** How many revisions back a watch can resume. */
  readonly logRevisionsKept?: number;
}

export const DEFAULT_CONFIG: ServerConfig = {
  listen: "127.0.0.1:7480",
  httpListen: "127.0.0.1:7481",
  db: "berth.db",
  dbTimeoutMs: 30_000,
  placement: "spread",
  sandboxClasses: [],
  insecure: false,
  workerGraceMs: 30_000,
  operationTimeoutMs: 120_000,
  // Room for every worker of a large fleet to register at once; at full speed, a few seconds of work.
  writeQueueMax: 20_000,
};

/** The largest message that either port takes, before or after decompression. */
export const MESSAGE_BYTES_MAX = 4 * 1024 * 1024;
