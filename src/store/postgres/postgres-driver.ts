import { randomUUID } from "node:crypto";
import type { Lock, LockOptions, Reader, StoreDriver } from "../driver.js";
import { MIGRATIONS, OPEN_TIMEOUT_MS_DEFAULT, type OpenOptions } from "../migrations.js";
import type { PooledConnection } from "./connection.js";
import { Database, type Purpose } from "./database.js";
import { History } from "./history.js";
import { migrate } from "./migrate.js";
import { checkedHead, readsOver } from "./reads.js";
import { targetOf } from "./settings.js";
import { WriteLock, WRITER } from "./write-lock.js";
import { writeBatch, writeRows } from "./writes.js";

// Together, a replica holds at most 9 connections.
const READING: Purpose = { name: "berth reader", connectionsMax: 7 };
const WRITING: Purpose = { name: WRITER, connectionsMax: 1 };
const WATCHING_LOCK: Purpose = { name: "berth lock watcher", connectionsMax: 1 };
/** Under the writers' name, a waiting replica would take a restore for frozen and end it. */
const RESTORER = "berth restore";
/** The longest that an idle replica takes to see another's commit. It polls, since LISTEN can die unnoticed. */
const FOLLOW_INTERVAL_MS = 20;

export async function openPostgres(url: string, options: OpenOptions): Promise<StoreDriver> {
  const target = targetOf(url, { writes: !options.asIs });
  await migrate(target, { ...options, timeoutMs: options.timeoutMs ?? OPEN_TIMEOUT_MS_DEFAULT });
  const format = (options.migrations ?? MIGRATIONS).length;
  const history = new History(options.onCommitsLost);
  const writeLock = new WriteLock((...query) => database.query(WATCHING_LOCK, ...query));
  const database: Database = new Database(target, {
    async onConnected(connection, purpose) {
      // The check may itself wait for the lock, and so needs the watcher. That reads nothing of the ledger.
      if (purpose !== WATCHING_LOCK && !options.asIs) await history.check(connection, writeLock);
    },
  });
  const readsOn = (connection: PooledConnection): Reader =>
    readsOver(connection.query.bind(connection), format, history.saw);

  async function lockOn(connection: PooledConnection, { lengthy, alongside }: LockOptions): Promise<Lock> {
    const [rows] = await connection.together(() => [
      writeLock.take(connection, lengthy ? RESTORER : WRITER),
      alongside?.(readsOn(connection)),
    ]);
    const head = checkedHead(rows, format, history.saw);
    let committed = false;
    return {
      ...readsOn(connection),
      head: () => Promise.resolve(head),
      write: (rows) => writeRows(connection, rows),
      async commit(batch) {
        const nonce = randomUUID();
        // If the writes fail, the COMMIT behind them rolls back.
        await connection.together(() => [writeBatch(connection, batch, nonce), writeLock.commit(connection)]);
        committed = true;
        if (batch.entry) history.saw({ revision: batch.entry.revision, nonce });
      },
      release: () => connection.release(!committed),
    };
  }

  return {
    ...readsOver((...query) => database.query(READING, ...query), format, history.saw),
    name: target.name,
    followIntervalMs: FOLLOW_INTERVAL_MS,
    async lock(options = {}) {
      const connection = await database.borrow(WRITING);
      try {
        return await lockOn(connection, options);
      } catch (error) {
        await connection.release(true);
        throw error;
      }
    },
    async snapshot(use) {
      const connection = await database.borrow(READING);
      try {
        await connection.query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        return await use(readsOn(connection));
      } finally {
        await connection.release(true);
      }
    },
    close() {
      database.close();
      return Promise.resolve();
    },
  };
}
