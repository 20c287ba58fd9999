import type { Case } from "../case.js";
import { churn } from "../churn.js";
import { withPostgres } from "../postgres.js";
import { reportContest } from "../report.js";

const population = { workers: 10_000, actors: 20_000, running: 10_000 };

export const postgres: Case = {
  name: "postgres",
  summary: "resume and suspend on PostgreSQL with one replica, beside SQLite",
  run: (schedule) =>
    withPostgres((newDatabase) =>
      reportContest(
        {
          subject: async () => churn(population, { label: "PostgreSQL", db: await newDatabase() }),
          baseline: () => churn(population, { label: "SQLite" }),
          ratioMin: 1,
        },
        schedule,
      ),
    ),
};

export const replicas: Case = {
  name: "replicas",
  summary: "resume and suspend on PostgreSQL with two replicas, beside one",
  run: (schedule) =>
    withPostgres((newDatabase) =>
      reportContest(
        {
          subject: async () =>
            churn(population, { label: "two replicas", servers: 2, db: await newDatabase() }),
          baseline: async () => churn(population, { label: "one replica", db: await newDatabase() }),
          ratioMin: 0.6,
        },
        schedule,
      ),
    ),
};
