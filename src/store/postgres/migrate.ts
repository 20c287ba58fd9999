import { setTimeout } from "node:timers/promises";
import { TABLE_NAMES } from "../../domain/tables.js";
import { messageOf } from "../../model/text.js";
import {
  checkRepresentable,
  migrationFailed,
  type OpenOptions,
  pendingSteps,
  StoreRefused,
} from "../migrations.js";
import { scan } from "../scan.js";
import { type Link, Links, QUERY_MS_MAX, sqlStateOf } from "./link.js";
import { readsOver } from "./reads.js";
import type { Target } from "./settings.js";

const RETRY_MS = 250;
/** For one step of a migration, which may rewrite millions of rows. */
const STEP_MS_MAX = 3_600_000;
/** A migration is never idle for long, so one that is has frozen, and PostgreSQL ends it for the others. */
const IDLE_MS_MAX = 5000;
/** "Brth": with the schema, it names the advisory lock that lets one replica migrate at a time. */
const LOCK_CLASS = 0x42727468;
/** A wrong password, a missing privilege, or a certificate that fails its check. */
const HOPELESS = /^28|^42501|CERT|SIGNATURE/;
/** pg gives these errors no code. */
const NO_PASSWORD = /client password must be/;
const NO_TLS = "The server does not support SSL connections";

/** Waits for the database, and brings it to this version in one transaction. Returns the settings that worked. */
export async function migrate(
  target: Target,
  options: OpenOptions & { timeoutMs: number },
): Promise<Target["config"]> {
  const deadline = performance.now() + options.timeoutMs;
  // All are reported, since the last attempt may merely have run out of time.
  const causes = new Set<string>();
  const progress = { commitSent: false };
  let { config } = target;
  for (let attempt = 1; ; attempt++) {
    const remainingMs = Math.max(RETRY_MS, Math.ceil(deadline - performance.now()));
    const links = new Links(config, "berth migration", 1, Math.min(remainingMs, QUERY_MS_MAX));
    try {
      await migrateOnce(links, target.name, options, remainingMs, progress);
      return config;
    } catch (error) {
      if (error instanceof StoreRefused) throw error;
      const cause = messageOf(error);
      if (cause === NO_TLS && target.tlsOptional) {
        config = { ...config, ssl: false };
        continue;
      }
      if (NO_PASSWORD.test(cause))
        throw new Error(
          `${target.name} asks for a password; give one in PGPASSWORD, PGPASSFILE or the URL. Nothing was changed`,
        );
      causes.add(cause);
      if (cause === NO_TLS || HOPELESS.test(sqlStateOf(error)) || performance.now() + RETRY_MS >= deadline) {
        throw new Error(
          `cannot use ${target.name} after ${attempt} attempt(s) within ${options.timeoutMs / 1000} s (${[...causes].join("; ")}); check --db and the database, or raise --db-timeout. ${progress.commitSent ? "It may or may not have been migrated: run this again to find out" : "Nothing was changed"}`,
        );
      }
    } finally {
      // Rolls back whatever was not committed.
      links.close();
    }
    await setTimeout(RETRY_MS);
  }
}

async function migrateOnce(
  links: Links,
  name: string,
  options: OpenOptions,
  waitMs: number,
  progress: { commitSent: boolean },
): Promise<void> {
  const link = await links.borrow(waitMs);
  if (pendingSteps(name, await versionOf(link), options).length === 0) return;

  await link.query(
    `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = ${Math.ceil(waitMs / 2)};
    SET LOCAL idle_in_transaction_session_timeout = ${IDLE_MS_MAX}`,
  );
  await link
    .query(`SELECT pg_advisory_xact_lock(${LOCK_CLASS}, hashtext(coalesce(current_schema(), '')))`)
    .catch((error: unknown) => {
      throw new Error(`another replica is migrating it: ${messageOf(error)}`);
    });
  // Another replica may have done it meanwhile.
  const from = await versionOf(link);
  const steps = pendingSteps(name, from, options);
  if (steps.length === 0) return;
  if (from > 0) await link.query("SELECT FROM berth_head FOR UPDATE");

  const to = from + steps.length;
  link.timeoutMs = STEP_MS_MAX;
  try {
    for (const { postgres } of steps) await link.query(postgres);
    for (const table of TABLE_NAMES) {
      for await (const rows of scan(readsOver(link.query.bind(link), to), table)) {
        for (const row of rows) checkRepresentable(table, row, options);
      }
    }
  } catch (error) {
    throw migrationFailed(name, from, to, error);
  }
  link.timeoutMs = QUERY_MS_MAX;
  await link.query(`UPDATE berth_head SET format = ${to}`);
  progress.commitSent = true;
  await link.query("COMMIT");
  options.onMigrated?.(from, to);
}

async function versionOf(link: Link): Promise<number> {
  // Asked of the catalog by a plain query, which sees a table that was committed while this one waited.
  const found = await link.query(
    "SELECT FROM pg_tables WHERE tablename = 'berth_head' AND schemaname = ANY (current_schemas(false))",
  );
  if (found.length === 0) return 0;
  const [head] = await link.query<{ format: number }>("SELECT format FROM berth_head");
  return head?.format ?? 0;
}
