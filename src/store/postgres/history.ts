import type { PooledConnection } from "./connection.js";
import type { SeenCommit } from "./reads.js";
import type { WriteLock } from "./write-lock.js";

/** A log that is trimmed past the commit cannot tell. A replica that is so far behind reloads in any case. */
const LACKS_COMMIT = `SELECT FROM berth_head WHERE store_id = $1 AND (revision < $2
  OR (SELECT nonce IS DISTINCT FROM $3 OR revision < $2 FROM berth_changes
    WHERE revision <= $2 ORDER BY revision DESC LIMIT 1))`;

/**
 * Notices that the database has lost commits which this replica has seen, as when a standby that lagged is
 * promoted. Comparing revisions is not enough:
 *
 * 1. This replica has seen revision 100. The promoted standby has 90.
 * 2. Another replica, which had seen only 90, commits other changes up to 105.
 * 3. This replica would replay 101 to 105 on top of ten changes that the database does not have.
 *
 * So each commit has a random nonce, and each new connection looks for the last commit seen. If that is gone, the
 * store gets a new id, as after a restore. Every replica then reloads, and every bookmark expires.
 */
export class History {
  #last: Required<SeenCommit> | undefined;

  constructor(private readonly onLost?: (revisionSeen: number) => void) {}

  readonly saw = ({ storeId = this.#last?.storeId, revision, nonce }: SeenCommit): void => {
    if (storeId && (storeId !== this.#last?.storeId || revision > this.#last.revision))
      this.#last = { storeId, revision, nonce };
  };

  async check(connection: PooledConnection, lock: WriteLock): Promise<void> {
    if (!this.#last) return;
    const { storeId, revision, nonce } = this.#last;
    if ((await connection.query(LACKS_COMMIT, [storeId, revision, nonce])).length === 0) return;
    await lock.take(connection);
    const renamed = await connection.query(
      "UPDATE berth_head SET store_id = replace(gen_random_uuid()::text, '-', '') WHERE store_id = $1 RETURNING 1",
      [storeId],
    );
    await lock.commit(connection);
    if (renamed.length > 0) this.onLost?.(revision);
  }
}
