import { setTimeout } from "node:timers/promises";
import { messageOf } from "../../model/text.js";
import {
  checkRepresentable,
  migrationFailed,
  type OpenOptions,
  pendingSteps,
  StoreRefused,
} from "../migrations.js";
import { scan } from "../scan.js";
import { type PooledConnection, QUERY_MS_MAX, sqlStateOf } from "./connection.js";
import { Database, NO_TLS, PERMANENT_FAILURE } from "./database.js";
import { readsOver } from "./reads.js";
import type { Target } from "./settings.js";

const RETRY_MS = 250;
/** For one step of a migration, which may rewrite millions of rows. */
const STEP_MS_MAX = 3_600_000;
/** A migration that is idle this long has frozen. PostgreSQL then ends it, so that another replica can migrate. */
const IDLE_MS_MAX = 5000;
/** "Brth": with the schema, it names the advisory lock that lets one replica migrate at a time. */
const LOCK_CLASS = 0x42727468;
/** pg gives this error no code. package.json pins pg's minor version, and a test fails if the text changes. */
const NO_PASSWORD = /client password must be/;

/** Waits for the database, and brings it to this version in one transaction. */
export async function migrate(target: Target, options: OpenOptions & { timeoutMs: number }): Promise<void> {
  const deadline = performance.now() + options.timeoutMs;
  // All are reported, since the last attempt may merely have run out of time.
  const causes = new Set<string>();
  const progress = { commitSent: false };
  for (let attempt = 1; ; attempt++) {
    const remainingMs = Math.max(RETRY_MS, Math.ceil(deadline - performance.now()));
    const database = new Database(target, { connectMs: Math.min(remainingMs, QUERY_MS_MAX) });
    try {
      await migrateOnce(database, target.name, options, remainingMs, progress);
      return;
    } catch (error) {
      if (error instanceof StoreRefused) throw error;
      const cause = messageOf(error);
      if (NO_PASSWORD.test(cause))
        throw new Error(
          `${target.name} asks for a password; give one in PGPASSWORD, PGPASSFILE or the URL, since passfile is not read. Nothing was changed`,
        );
      causes.add(cause);
      if (
        cause === NO_TLS ||
        PERMANENT_FAILURE.test(sqlStateOf(error)) ||
        performance.now() + RETRY_MS >= deadline
      ) {
        throw new Error(
          `cannot use ${target.name} after ${attempt} attempt(s) within ${options.timeoutMs / 1000} s (${[...causes].join("; ")}); check --db and the database, or raise --db-timeout. ${progress.commitSent ? "It may or may not have been migrated: run this again to find out" : "Nothing was changed"}`,
        );
      }
    } finally {
      // Rolls back whatever was not committed.
      database.close();
    }
    await setTimeout(RETRY_MS);
  }
}

async function migrateOnce(
  database: Database,
  name: string,
  options: OpenOptions,
  waitMs: number,
  progress: { commitSent: boolean },
): Promise<void> {
  const connection = await database.borrow({ name: "berth migration", connectionsMax: 1 });
  connection.timeoutMs = waitMs;
  if (pendingSteps(name, await versionOf(connection), options).length === 0) return;

  await connection.query(
    `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = ${Math.ceil(waitMs / 2)};
    SET LOCAL idle_in_transaction_session_timeout = ${IDLE_MS_MAX}`,
  );
  await connection
    .query(`SELECT pg_advisory_xact_lock(${LOCK_CLASS}, hashtext(coalesce(current_schema(), '')))`)
    .catch((error: unknown) => {
      throw new Error(`another replica is migrating it: ${messageOf(error)}`);
    });
  // Another replica may have done it meanwhile.
  const from = await versionOf(connection);
  const steps = pendingSteps(name, from, options);
  if (steps.length === 0) return;
  if (from > 0) await connection.query("SELECT FROM berth_head FOR UPDATE");

  const to = from + steps.length;
  connection.timeoutMs = STEP_MS_MAX;
  try {
    for (const { postgres } of steps) await connection.query(postgres);
    for (const table of options.tables) {
      for await (const rows of scan(readsOver(connection.query.bind(connection), to), table.name)) {
        for (const row of rows) checkRepresentable(table, row, options);
      }
    }
  } catch (error) {
    throw migrationFailed(name, from, to, error);
  }
  connection.timeoutMs = QUERY_MS_MAX;
  await connection.query(`UPDATE berth_head SET format = ${to}`);
  progress.commitSent = true;
  await connection.query("COMMIT");
  options.onMigrated?.(from, to);
}

async function versionOf(connection: PooledConnection): Promise<number> {
  // A query of the catalog, unlike a cached look-up, sees a table that was created while we waited for the lock.
  const found = await connection.query(
    "SELECT FROM pg_tables WHERE tablename = 'berth_head' AND schemaname = ANY (current_schemas(false))",
  );
  if (found.length === 0) return 0;
  const [head] = await connection.query<{ format: number }>("SELECT format FROM berth_head");
  return head?.format ?? 0;
}
