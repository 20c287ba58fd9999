import { fromBinary } from "@bufbuild/protobuf";
import { messageOf } from "../model/text.js";
import { unknownFields } from "../model/unknown-fields.js";
import type { StoredRow, TableFormat } from "./driver.js";

/** One step from a format version to the next. A step that has been released never changes. */
export interface Migration {
  readonly sqlite: string;
  readonly postgres: string;
  /** The names of the fields that this version drops from the protos, by their paths: `{ "workers 13": "zone" }`. */
  readonly retires?: Readonly<Record<string, string>>;
}

const FIRST_TABLES =
  "atespaces templates workers assignments usage operations timers holdings crashes leftovers waiters pools members questions claims actors".split(
    " ",
  );
const SECOND_TABLES = [
  "ended_runs",
  "crash_outputs",
  "idle_sandboxes",
  "expiries",
  "secrets",
  "tags",
  "shared_snapshots",
  "checkpoints",
  "quotas",
  "turns",
  "meters",
  "meter_readings",
  "event_logs",
  "events",
];

/** Step N, counting from 1, makes format version N. */
export const MIGRATIONS: readonly Migration[] = [
  {
    sqlite: `
      CREATE TABLE head (store_id TEXT NOT NULL, revision INTEGER NOT NULL, clock BLOB NOT NULL) STRICT;
      INSERT INTO head VALUES (lower(hex(randomblob(16))), 0, x'');
      CREATE TABLE changes (revision INTEGER PRIMARY KEY, body BLOB NOT NULL) STRICT;
      ${FIRST_TABLES.map(sqliteTable).join("\n")}`,
    // The log is written once and soon dropped, so compressing it would be wasted work.
    postgres: `
      CREATE TABLE berth_head (format integer NOT NULL, store_id text NOT NULL, revision bigint NOT NULL, clock bytea NOT NULL);
      INSERT INTO berth_head VALUES (0, replace(gen_random_uuid()::text, '-', ''), 0, '');
      CREATE TABLE berth_changes (revision bigint PRIMARY KEY, body bytea NOT NULL);
      ALTER TABLE berth_changes ALTER body SET STORAGE EXTERNAL;
      ${FIRST_TABLES.map(postgresTable).join("\n")}`,
  },
  {
    sqlite: SECOND_TABLES.map(sqliteTable).join("\n"),
    // A table that is in a publication can be updated only if it has a primary key or a replica identity.
    postgres: `
      ALTER TABLE berth_head REPLICA IDENTITY FULL;
      ALTER TABLE berth_changes ADD nonce uuid;
      ${SECOND_TABLES.map(postgresTable).join("\n")}`,
  },
];

export const OPEN_TIMEOUT_MS_DEFAULT = 30_000;

/** How a store is to be opened. */
export interface OpenOptions {
  /** Their rows are checked after a migration. */
  readonly tables: readonly TableFormat[];
  readonly migrations?: readonly Migration[];
  /** Refuses a store that is absent or older, rather than create or migrate it. */
  readonly asIs?: boolean;
  /** How long to wait for a database that is not there yet, or is busy. */
  readonly timeoutMs?: number;
  readonly onMigrated?: (from: number, to: number) => void;
  /** Called when the database turns out to lack commits that this process has seen, up to this revision. */
  readonly onCommitsLost?: (revisionSeen: number) => void;
}

/** Trouble that waiting will not mend. */
export class StoreRefused extends Error {}

/** The steps that a store of this version still needs. */
export function pendingSteps(
  store: string,
  version: number,
  { migrations = MIGRATIONS, asIs }: OpenOptions,
): Migration[] {
  if (version > migrations.length) throw newerFormat(store, version, migrations.length);
  if (asIs && version === 0) throw new StoreRefused(`${store} holds no Berth data; check --db`);
  if (asIs && version < migrations.length) {
    throw new StoreRefused(
      `${store} has format version ${version}, and this Berth ${migrations.length}; use the Berth that serves it, or run berth store migrate`,
    );
  }
  return migrations.slice(version);
}

export function newerFormat(store: string, found: number, known: number): Error {
  return new StoreRefused(
    `${store} has format version ${found}, and this Berth reads up to ${known}; run a newer Berth. Nothing was changed`,
  );
}

export function migrationFailed(store: string, from: number, to: number, cause: unknown): Error {
  if (cause instanceof StoreRefused) return cause;
  return new StoreRefused(
    `migrating ${store} from format version ${from} to ${to} failed (${messageOf(cause)}). Nothing was changed`,
  );
}

/** Throws if a row holds a field that this version has no place for, and so could lose at its next write. */
export function checkRepresentable(
  { name: table, schema }: TableFormat,
  row: StoredRow,
  { migrations = MIGRATIONS }: Pick<OpenOptions, "migrations">,
): void {
  const [unknown] = unknownFields(schema, fromBinary(schema, row.body));
  if (!unknown) return;
  const path = `${table} ${unknown.field.replace(/\[\d+\]/g, "")}`;
  const name = migrations.map(({ retires }) => retires?.[path]).find(Boolean);
  const subject = [row.scope, row.name].filter(Boolean).join("/");
  throw new StoreRefused(
    `${subject} in ${table} holds the field ${name ? `${name} (${unknown.field})` : unknown.field}, which this Berth cannot represent; clear it with the Berth that wrote it. Nothing was changed`,
  );
}

function sqliteTable(name: string): string {
  return `CREATE TABLE ${name} (
    scope TEXT NOT NULL, name TEXT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (scope, name)
  ) STRICT, WITHOUT ROWID;`;
}

/** Byte order, as SQLite has it, and room in each page for updates that touch no index. */
function postgresTable(name: string): string {
  return `CREATE TABLE berth_${name} (
    scope text COLLATE "C" NOT NULL, name text COLLATE "C" NOT NULL, body bytea NOT NULL, PRIMARY KEY (scope, name)
  ) WITH (fillfactor = 75);`;
}
