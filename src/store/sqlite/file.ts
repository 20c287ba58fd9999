import { closeSync, openSync, readSync } from "node:fs";
import Database from "better-sqlite3";
import { messageOf } from "../../model/text.js";
import type { StoredRow } from "../driver.js";
import {
  checkRepresentable,
  migrationFailed,
  MIGRATIONS,
  newerFormat,
  OPEN_TIMEOUT_MS_DEFAULT,
  type OpenOptions,
  pendingSteps,
} from "../migrations.js";

/** "Brth", in the header field that SQLite keeps for telling applications' files apart. */
const APPLICATION_ID = 0x42727468;
const HEADER_BYTES = 100;
const USER_VERSION_OFFSET = 60;
const APPLICATION_ID_OFFSET = 68;

/** Opens a Berth database for writing, creating or migrating it as need be. */
export function openDatabase(path: string, options: OpenOptions): Database.Database {
  checkHeader(path, options);
  const timeout = options.timeoutMs ?? OPEN_TIMEOUT_MS_DEFAULT;
  const database = new Database(path, { timeout });
  try {
    database.pragma("synchronous = FULL");
    // The first migration runs before the file has a WAL, and later ones are checkpointed, so that the
    // header of the file itself says what it is.
    const due = pendingSteps(path, versionOf(database), options).length > 0;
    const [from, to] = due ? database.transaction(() => migrate(database, options)).immediate() : [0, 0];
    database.pragma("journal_mode = WAL");
    if (from < to) {
      database.pragma("wal_checkpoint(FULL)");
      options.onMigrated?.(from, to);
    }
    return database;
  } catch (error) {
    database.close();
    if (!(error instanceof Database.SqliteError)) throw error;
    if (!error.code.startsWith("SQLITE_BUSY")) throw cannotOpen(path, error);
    throw new Error(
      `cannot lock ${path} within ${timeout / 1000} s; stop whatever is writing to it, or raise --db-timeout. Nothing was changed`,
    );
  }
}

/** Reads the bytes itself, because SQLite may write to a file that it has only been asked to open. */
function checkHeader(path: string, { migrations = MIGRATIONS, asIs }: OpenOptions): void {
  const header = Buffer.alloc(HEADER_BYTES);
  let length: number;
  try {
    // Templates hold secrets, so a new file is for its owner alone.
    const file = openSync(path, asIs ? "r" : "a+", 0o600);
    length = readSync(file, header, 0, HEADER_BYTES, 0);
    closeSync(file);
  } catch (error) {
    throw cannotOpen(path, error);
  }
  if (length === 0) return;
  if (
    !header.toString("latin1").startsWith("SQLite format 3\0") ||
    header.readInt32BE(APPLICATION_ID_OFFSET) !== APPLICATION_ID
  ) {
    throw new Error(`${path} is not a Berth database and was left untouched; give --db another path`);
  }
  const version = header.readInt32BE(USER_VERSION_OFFSET);
  if (version > migrations.length) throw newerFormat(path, version, migrations.length);
}

function versionOf(database: Database.Database): number {
  return Number(database.pragma("user_version", { simple: true }));
}

/** Runs under the write lock, so the version is read again: another process may have migrated meanwhile. */
function migrate(database: Database.Database, options: OpenOptions): [from: number, to: number] {
  const from = versionOf(database);
  const steps = pendingSteps(database.name, from, options);
  const to = from + steps.length;
  try {
    for (const { sqlite } of steps) database.exec(sqlite);
    for (const table of options.tables) {
      for (const row of database
        .prepare<[], StoredRow>(`SELECT scope, name, body FROM ${table.name}`)
        .iterate())
        checkRepresentable(table, row, options);
    }
  } catch (error) {
    throw migrationFailed(database.name, from, to, error);
  }
  database.pragma(`application_id = ${APPLICATION_ID}`);
  database.pragma(`user_version = ${to}`);
  return [from, to];
}

function cannotOpen(path: string, cause: unknown): Error {
  return new Error(
    `cannot open the database ${path} (${messageOf(cause)}); check --db, and that its directory exists and is writable`,
  );
}
