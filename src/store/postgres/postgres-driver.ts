import type { Driver, Lock } from "../driver.js";
import { MIGRATIONS, OPEN_TIMEOUT_MS_DEFAULT, type OpenOptions } from "../migrations.js";
import { type Link, Links } from "./link.js";
import { migrate } from "./migrate.js";
import { checkedHead, readsOver } from "./reads.js";
import { targetOf } from "./settings.js";
import { takeWriteLock, WRITER } from "./write-lock.js";
import { writeBatch, writeRows } from "./writes.js";

/** For gets, lists, watches and checks. With the writer's, a replica holds at most 9 connections. */
const READERS_MAX = 8;
/** The longest that an idle replica takes to see another's commit. It polls, since LISTEN can die unnoticed. */
const FOLLOW_INTERVAL_MS = 20;

export async function openPostgres(url: string, options: OpenOptions = {}): Promise<Driver> {
  const target = targetOf(url);
  const config = await migrate(target, {
    ...options,
    timeoutMs: options.timeoutMs ?? OPEN_TIMEOUT_MS_DEFAULT,
  });
  const format = (options.migrations ?? MIGRATIONS).length;
  const readers = new Links(config, "berth reader", READERS_MAX);
  const writer = new Links(config, WRITER, 1);

  async function read<Row>(...query: Parameters<Link["query"]>): Promise<Row[]> {
    const link = await readers.borrow();
    return link.query<Row>(...query).finally(() => link.release(false));
  }

  return {
    ...readsOver(read, format),
    name: target.name,
    followIntervalMs: FOLLOW_INTERVAL_MS,
    async lock({ lengthy = false } = {}) {
      const link = await writer.borrow();
      try {
        const lock = await lockOn(link, format);
        // Under the writers' name, a waiting replica would take it for frozen and end it.
        if (lengthy) await link.query("SET LOCAL application_name = 'berth restore'");
        return lock;
      } catch (error) {
        await link.release(true);
        throw error;
      }
    },
    async snapshot(use) {
      const link = await readers.borrow();
      try {
        await link.query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        return await use(readsOver(link.query.bind(link), format));
      } finally {
        await link.release(true);
      }
    },
    close() {
      readers.close();
      writer.close();
      return Promise.resolve();
    },
  };
}

async function lockOn(link: Link, format: number): Promise<Lock> {
  const head = checkedHead(await takeWriteLock(link), format);
  let committed = false;
  return {
    ...readsOver(link.query.bind(link), format),
    head: () => Promise.resolve(head),
    write: (rows) => writeRows(link, rows),
    async commit(batch) {
      // COMMIT goes by itself, so that a replica that has given up on the writes has not committed them.
      await writeBatch(link, batch);
      await link.query("COMMIT");
      committed = true;
    },
    release: () => link.release(!committed),
  };
}
