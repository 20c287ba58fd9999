import type { TestProject } from "vitest/node";
import { findPostgres, startPostgres } from "./postgres.js";

declare module "vitest" {
  interface ProvidedContext {
    /** The URL of the cluster that the tests share. Absent where they run on SQLite. */
    postgres?: string;
  }
}

export default async function setup(project: TestProject) {
  if (!findPostgres()) {
    console.warn("PostgreSQL's server programs are not installed, so the tests on PostgreSQL are skipped.");
    return undefined;
  }
  // A developer's own settings must not steer the tests to another server.
  for (const name of Object.keys(process.env)) if (name.startsWith("PG")) delete process.env[name];
  const cluster = await startPostgres({
    settings: { max_connections: 300, autovacuum: "off", wal_level: "minimal", max_wal_senders: 0 },
  });
  project.provide("postgres", cluster.url);
  return () => cluster.remove();
}
