import { closeSync, openSync, readSync } from "node:fs";
import Database from "better-sqlite3";
import { type Migration, newerFormat } from "../migrations.js";

/** "Brth", in the header field that SQLite keeps for telling applications' files apart. */
const APPLICATION_ID = 0x42727468;
const HEADER_BYTES = 100;
const USER_VERSION_OFFSET = 60;
const APPLICATION_ID_OFFSET = 68;

/** Opens a Berth database for writing, creating or migrating it as need be. */
export function openDatabase(path: string, migrations: readonly Migration[]): Database.Database {
  checkHeader(path, migrations.length);
  const database = new Database(path);
  try {
    database.pragma("synchronous = FULL");
    // The first migration runs before the file has a WAL, and later ones are checkpointed, so that the
    // header of the file itself says what it is.
    const migrated = database.transaction(() => migrate(database, path, migrations)).immediate();
    database.pragma("journal_mode = WAL");
    if (migrated) database.pragma("wal_checkpoint(FULL)");
    return database;
  } catch (error) {
    database.close();
    throw error instanceof Database.SqliteError ? cannotOpen(path, error) : error;
  }
}

/** Reads the bytes itself, because SQLite may write to a file that it has only been asked to open. */
function checkHeader(path: string, knownVersion: number): void {
  const header = Buffer.alloc(HEADER_BYTES);
  let length: number;
  try {
    // Templates hold secrets, so a new file is for its owner alone.
    const file = openSync(path, "a+", 0o600);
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
  if (version > knownVersion) throw newerFormat(path, version, knownVersion);
}

function migrate(database: Database.Database, path: string, migrations: readonly Migration[]): boolean {
  const version = Number(database.pragma("user_version", { simple: true }));
  if (version > migrations.length) throw newerFormat(path, version, migrations.length);
  if (version === migrations.length) return false;
  for (const { sqlite } of migrations.slice(version)) database.exec(sqlite);
  database.pragma(`application_id = ${APPLICATION_ID}`);
  database.pragma(`user_version = ${migrations.length}`);
  return true;
}

function cannotOpen(path: string, cause: unknown): Error {
  const why = cause instanceof Error ? cause.message : String(cause);
  return new Error(
    `cannot open the database ${path} (${why}); check --db, and that its directory exists and is writable`,
  );
}
