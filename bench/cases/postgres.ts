import { sql, startPostgres } from "../../test/support/postgres.js";
import type { Case, Contender, Contest, Schedule } from "../case.js";
import { churn } from "../churn.js";
import { reportContest } from "../report.js";
import { removeScratchLast } from "../scratch.js";

const population = { workers: 10_000, actors: 20_000, running: 10_000 };

type OnPostgres = (servers: number, label: string) => Promise<Contender>;

export const postgres: Case = {
  name: "postgres",
  summary: "resume and suspend on PostgreSQL with one replica, beside SQLite",
  run: (schedule) =>
    withCluster(schedule, (onPostgres) => ({
      subject: () => onPostgres(1, "PostgreSQL"),
      baseline: () => churn(population, { label: "SQLite" }),
      ratioMin: 1,
    })),
};

export const replicas: Case = {
  name: "replicas",
  summary: "resume and suspend on PostgreSQL with two replicas, beside one",
  run: (schedule) =>
    withCluster(schedule, (onPostgres) => ({
      subject: () => onPostgres(2, "two replicas"),
      baseline: () => onPostgres(1, "one replica"),
      ratioMin: 0.6,
    })),
};

/** Runs a contest on a cluster whose commits wait for the disk, with a new database for each contender. */
async function withCluster(
  schedule: Schedule,
  contest: (onPostgres: OnPostgres) => Contest,
): Promise<string[]> {
  const cluster = await startPostgres({ durable: true });
  removeScratchLast();
  let databases = 0;
  const onPostgres: OnPostgres = async (servers, label) => {
    const name = `bench${++databases}`;
    await sql(cluster.url, `CREATE DATABASE ${name}`);
    return churn(population, { label, servers, db: new URL(`/${name}`, cluster.url).href });
  };
  try {
    return await reportContest(contest(onPostgres), schedule);
  } finally {
    await cluster.remove();
  }
}
