import { type PooledConnection, QUERY_MS_MAX } from "./connection.js";
import { HEAD, type HeadRow } from "./reads.js";

/** The application name of the connections that commit batches. Only these are ended for having frozen. */
export const WRITER = "berth writer";

/** A lock or a commit that takes longer is an outage, and its callers should hear of it. */
const WAIT_MS_MAX = 20_000;
/** Most waits end sooner, and so cost no further query. */
const CHECK_INTERVAL_MS = 250;
/** A holder sends its next query within milliseconds. One that is silent for this long has frozen. */
const SILENT_MS_MAX = 2000;
/** A holder that is sending a query or reading its answer may be on a slow link. If alive, it gives up before this. */
const TRANSFER_MS_MAX = QUERY_MS_MAX + 500;
/** "Brtq": with the table's id, it names the advisory lock at which writers queue. */
const QUEUE_CLASS = 0x42727471;

/** Changes whenever a backend begins or ends a query. */
const PROGRESS = "concat(pid, ' ', backend_xid, ' ', state_change)";
/** The holder, if it waits for its client and not for a disk or a standby. A locked row bears its transaction's id. */
const SILENT_HOLDER = `FROM pg_stat_activity WHERE backend_xid = (SELECT xmax FROM berth_head)
  AND application_name = '${WRITER}' AND wait_event_type = 'Client'`;
const CHECK = `SELECT holder.*,
    EXISTS (SELECT FROM pg_stat_activity WHERE pid = $1 AND wait_event_type IS DISTINCT FROM 'Client') AS working
  FROM (SELECT) AS always
  LEFT JOIN (SELECT ${PROGRESS} AS progress, state = 'active' AS transferring ${SILENT_HOLDER}) AS holder ON true`;

interface CheckRow {
  /** Whether the server is at work on our own query. */
  readonly working: boolean;
  readonly progress: string | null;
  readonly transferring: boolean | null;
}

/** The lock on the row that holds the revision. */
export class WriteLock {
  /** `aside` runs a query on another connection than the one that waits. */
  constructor(private readonly aside: PooledConnection["query"]) {}

  /**
   * Begins a transaction and takes the lock, in one round trip. Writers first queue at an advisory lock, which is
   * granted in order of arrival. A row's lock is not, so a busy replica could take it again and again.
   */
  take(connection: PooledConnection, holder = WRITER): Promise<HeadRow[]> {
    return this.#wait<HeadRow>(
      connection,
      `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL application_name = '${holder}';
      SET LOCAL lock_timeout = ${WAIT_MS_MAX}; SET LOCAL statement_timeout = 0;
      SELECT pg_advisory_xact_lock(${QUEUE_CLASS}, 'berth_head'::regclass::oid::integer);
      SELECT FROM berth_head FOR UPDATE; ${HEAD}`,
    );
  }

  /** May have to wait for a synchronous standby. */
  async commit(connection: PooledConnection): Promise<void> {
    await this.#wait(connection, "COMMIT");
  }

  /**
   * Runs a query that may rightly be slow, and meanwhile watches it from another connection. While the server is
   * at work on it, its timeout is put off. No timeout of the server's covers a holder that froze halfway through
   * sending a query, so the watcher also ends the backend of such a holder.
   */
  async #wait<Row>(connection: PooledConnection, text: string): Promise<Row[]> {
    const extendUntilMs = performance.now() + WAIT_MS_MAX - QUERY_MS_MAX;
    let silent = { progress: "", sinceMs: 0 };
    let waiting = true;
    const check = async (): Promise<void> => {
      const [row] = await this.aside<CheckRow>(CHECK, [connection.backendPid]);
      if (!row || !waiting) return;
      const nowMs = performance.now();
      if (row.working && nowMs < extendUntilMs) connection.extendTimeout();
      if (row.progress !== silent.progress) silent = { progress: row.progress ?? "", sinceMs: nowMs };
      if (nowMs - silent.sinceMs < (row.transferring ? TRANSFER_MS_MAX : SILENT_MS_MAX)) return;
      await this.aside(`SELECT pg_terminate_backend(pid) ${SILENT_HOLDER} AND ${PROGRESS} = $1`, [
        silent.progress,
      ]);
    };
    const timer = setTimeout(() => {
      // A check that fails puts nothing off, so the query's own timeout then reports the trouble.
      void check()
        .catch(() => undefined)
        .then(() => waiting && timer.refresh());
    }, CHECK_INTERVAL_MS);
    try {
      return await connection.query<Row>(text);
    } finally {
      waiting = false;
      clearTimeout(timer);
    }
  }
}
