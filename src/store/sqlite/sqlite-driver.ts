import { statSync } from "node:fs";
import { resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import Database from "better-sqlite3";
import type { StoreDriver, Lock, Reader } from "../driver.js";
import { MIGRATIONS, type OpenOptions } from "../migrations.js";
import { Checkpointer } from "./checkpointer.js";
import { Connection } from "./connection.js";
import { openDatabase } from "./file.js";

/** How long another process may hold the file's write lock before callers are told UNAVAILABLE. */
const LOCK_WAIT_MS = 5000;
const LOCK_RETRY_MS = 2;
/** The WAL starts over at 64 MB. */
const WAL_PAGES_MAX = 16_384;
/** A server is normally alone on its file, so this mostly serves to notice that the disk is back. */
const FOLLOW_INTERVAL_MS = 200;

export function openSqlite(file: string, options: OpenOptions): StoreDriver {
  const path = resolve(file);
  const format = (options.migrations ?? MIGRATIONS).length;
  const writer = new Connection(openDatabase(path, options), format);
  // SQLite's own wait for a lock would block the event loop.
  writer.database.pragma("busy_timeout = 0");
  writer.database.pragma(`wal_autocheckpoint = ${WAL_PAGES_MAX}`);
  writer.database.pragma(`journal_size_limit = ${2 * WAL_PAGES_MAX * 4096}`);
  const openReader = (): Connection => new Connection(new Database(path, { readonly: true }), format);
  const reader = openReader();
  const checkpointer = new Checkpointer(path);
  const { ino } = statSync(path);

  const lock: Lock = {
    ...readsOf(writer),
    write: (rows) => writer.write(rows),
    release: () => writer.release(),
    async commit(batch) {
      await writer.commit(batch);
      checkpointer.wrote(batch.rows.length);
    },
  };

  return {
    ...readsOf(reader),
    name: path,
    followIntervalMs: FOLLOW_INTERVAL_MS,
    async lock() {
      // SQLite would go on acknowledging commits to a file that nobody can open again.
      if (statSync(path, { throwIfNoEntry: false })?.ino !== ino) {
        throw new Error(`${path} was deleted or replaced while the server ran; restart the server`);
      }
      await begin(writer);
      return lock;
    },
    async snapshot(read) {
      const connection = openReader();
      try {
        connection.database.exec("BEGIN");
        return await read(connection);
      } finally {
        connection.database.close();
      }
    },
    async close() {
      await checkpointer.stop();
      reader.database.close();
      // Closed last, so that it folds the WAL into the file and removes it.
      writer.database.close();
    },
  };
}

function readsOf(connection: Connection): Reader {
  return {
    head: () => connection.head(),
    rows: (table, keys) => connection.rows(table, keys),
    page: (table, range) => connection.page(table, range),
    log: (after, bounds) => connection.log(after, bounds),
  };
}

async function begin(writer: Connection): Promise<void> {
  const deadline = performance.now() + LOCK_WAIT_MS;
  for (;;) {
    try {
      writer.sql("BEGIN IMMEDIATE").run();
      return;
    } catch (error) {
      await writer.release();
      const busy = error instanceof Database.SqliteError && error.code.startsWith("SQLITE_BUSY");
      if (!busy || performance.now() > deadline) throw error;
      await setTimeout(LOCK_RETRY_MS);
    }
  }
}
