import type { StoreDriver } from "./driver.js";
import type { OpenOptions } from "./migrations.js";

/** Opens what `--db` names, creating or migrating it as need be. Each driver is loaded only if it is used. */
export async function openDriver(location: string, options: OpenOptions): Promise<StoreDriver> {
  if (/^postgres(ql)?:\/\//i.test(location)) {
    return (await import("./postgres/postgres-driver.js")).openPostgres(location, options);
  }
  // Not echoed, and not taken for a file's name: it may hold a password.
  if (location === "" || /:\/\/|^[^/]*:.*@|^\W*postgres(ql)?:|\b(host|password|dbname)=/.test(location)) {
    throw new Error("--db must be the path of a SQLite file, or a URL that starts with postgres://");
  }
  return (await import("./sqlite/sqlite-driver.js")).openSqlite(location, options);
}
