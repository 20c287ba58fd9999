import { sql, startPostgres } from "../test/support/postgres.js";
import { removeScratchLast } from "./scratch.js";

/** Runs `work` on a cluster whose commits wait for the disk. `newDatabase` gives the URL of an empty database. */
export async function withPostgres<T>(work: (newDatabase: () => Promise<string>) => Promise<T>): Promise<T> {
  const cluster = await startPostgres({ durable: true });
  removeScratchLast();
  let databases = 0;
  try {
    return await work(async () => {
      const name = `bench${++databases}`;
      await sql(cluster.url, `CREATE DATABASE ${name}`);
      return new URL(`/${name}`, cluster.url).href;
    });
  } finally {
    await cluster.remove();
  }
}
