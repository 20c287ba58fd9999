import type { StoreDriver, Lock } from "../driver.js";
import { MIGRATIONS, OPEN_TIMEOUT_MS_DEFAULT, type OpenOptions } from "../migrations.js";
import { type PooledConnection, ConnectionPool } from "./connection.js";
import { migrate } from "./migrate.js";
import { checkedHead, readsOver } from "./reads.js";
import { targetOf } from "./settings.js";
import { takeWriteLock, WRITER } from "./write-lock.js";
import { writeBatch, writeRows } from "./writes.js";

/** For gets, lists, watches and checks. With the writer's, a replica holds at most 9 connections. */
const READERS_MAX = 8;
/** The longest that an idle replica takes to see another's commit. It polls, since LISTEN can die unnoticed. */
const FOLLOW_INTERVAL_MS = 20;

export async function openPostgres(url: string, options: OpenOptions): Promise<StoreDriver> {
  const target = targetOf(url);
  const config = await migrate(target, {
    ...options,
    timeoutMs: options.timeoutMs ?? OPEN_TIMEOUT_MS_DEFAULT,
  });
  const format = (options.migrations ?? MIGRATIONS).length;
  const readers = new ConnectionPool(config, "berth reader", READERS_MAX);
  const writer = new ConnectionPool(config, WRITER, 1);

  async function read<Row>(...query: Parameters<PooledConnection["query"]>): Promise<Row[]> {
    const connection = await readers.borrow();
    return connection.query<Row>(...query).finally(() => connection.release(false));
  }

  return {
    ...readsOver(read, format),
    name: target.name,
    followIntervalMs: FOLLOW_INTERVAL_MS,
    async lock({ lengthy = false } = {}) {
      const connection = await writer.borrow();
      try {
        const lock = await lockOn(connection, format);
        // Under the writers' name, a waiting replica would take it for frozen and end it.
        if (lengthy) await connection.query("SET LOCAL application_name = 'berth restore'");
        return lock;
      } catch (error) {
        await connection.release(true);
        throw error;
      }
    },
    async snapshot(use) {
      const connection = await readers.borrow();
      try {
        await connection.query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        return await use(readsOver(connection.query.bind(connection), format));
      } finally {
        await connection.release(true);
      }
    },
    close() {
      readers.close();
      writer.close();
      return Promise.resolve();
    },
  };
}

async function lockOn(connection: PooledConnection, format: number): Promise<Lock> {
  const head = checkedHead(await takeWriteLock(connection), format);
  let committed = false;
  return {
    ...readsOver(connection.query.bind(connection), format),
    head: () => Promise.resolve(head),
    write: (rows) => writeRows(connection, rows),
    async commit(batch) {
      // COMMIT goes by itself, so that a replica that has given up on the writes has not committed them.
      await writeBatch(connection, batch);
      await connection.query("COMMIT");
      committed = true;
    },
    release: () => connection.release(!committed),
  };
}
