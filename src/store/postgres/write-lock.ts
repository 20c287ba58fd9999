import { type PooledConnection, sqlStateOf } from "./connection.js";
import { HEAD, type HeadRow } from "./reads.js";

/** The application name of the connections that commit batches. Only these are ended for holding the lock too long. */
export const WRITER = "berth writer";

const ROUND_MS = 750;
/** A batch holds the lock for milliseconds. One that still holds it after this many rounds of waiting has frozen. */
const ROUNDS_HELD_MAX = 3;
/** Enough to outlast two frozen holders in a row. */
const ROUNDS_MAX = 9;
const LOCK_NOT_AVAILABLE = "55P03";

/**
 * Begins a transaction and locks the row that holds the revision. No timeout of the server's covers a holder
 * that froze halfway through sending a query, so whoever has waited too long ends the holder's backend.
 */
export async function takeWriteLock(connection: PooledConnection): Promise<HeadRow[]> {
  const begin = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = ${ROUND_MS}`;
  const holders: string[] = [];
  for (let round = 1; ; round++) {
    try {
      return await connection.query<HeadRow>(`${begin}; ${HEAD} FOR UPDATE`);
    } catch (error) {
      if (sqlStateOf(error) !== LOCK_NOT_AVAILABLE || round === ROUNDS_MAX) throw error;
    }
    // A locked row bears the id of the transaction that holds it.
    const [row] = await connection.query<{ holder: string }>(
      `ROLLBACK; ${begin}; SELECT xmax::text AS holder FROM berth_head`,
    );
    const holder = row?.holder ?? "";
    holders.push(holder);
    if (holders.filter((each) => each === holder).length >= ROUNDS_HELD_MAX) {
      await connection.query(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_xid::text = $1 AND application_name = $2",
        [holder, WRITER],
      );
    }
    await connection.query("ROLLBACK");
  }
}
