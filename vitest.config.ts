import { defineConfig } from "vitest/config";
import { findPostgres } from "./test/support/postgres.js";

const BOTH_STORES = "test/{api,store,scenarios}/**/*.test.ts";
/** It mocks modules, so it cannot share them with other files. */
const SIMULATION = "test/simulation/*.test.ts";
/** Each has a script of its own: the sandboxes need root and the runtimes, and a browser takes both cores. */
const APART: Record<string, string> = {
  sandboxes: "test/sandboxes/*.test.ts",
  e2b: "test/e2b/*.test.ts",
  web: "test/web/*.test.ts",
};
const SET_UP: Record<string, string> = { sandboxes: "test/sandboxes/real-images.ts", e2b: "test/e2b/dev.ts" };
/** Each of their tests keeps a core busy, for up to a minute. */
const HEAVY = {
  maxWorkers: 2,
  testTimeout: 240_000,
  hookTimeout: 120_000,
  expect: { poll: { timeout: 60_000, interval: 20 } },
};
const POSTGRES_ONLY = ["test/store/postgres/**", "test/scenarios/replicas.test.ts"];
const NOT_ON_POSTGRES = ["test/store/sqlite-*.test.ts", "test/api/wire-table.test.ts"];
/** Without PostgreSQL this file stands for the whole half, as one skipped test. */
const POSTGRES_STAND_IN = "test/store/postgres/cluster.test.ts";

const onPostgres = (name: string, include: string[]) => ({
  extends: true as const,
  test: {
    name,
    include,
    exclude: NOT_ON_POSTGRES,
    globalSetup: "test/support/postgres-setup.ts",
  },
});

export default defineConfig(({ mode }) => ({
  test: {
    projects:
      mode === "fixtures"
        ? [onPostgres("fixtures", ["test/fixtures/write-format.ts"])]
        : mode in APART
          ? [
              {
                extends: true,
                test: { name: mode, include: [APART[mode]], globalSetup: SET_UP[mode], ...HEAVY },
              },
            ]
          : [
              {
                extends: true,
                test: {
                  name: "sqlite",
                  include: ["test/**/*.test.ts"],
                  exclude: [
                    ...POSTGRES_ONLY,
                    SIMULATION,
                    ...Object.values(APART),
                    "test/{cgroup2,kubernetes}/**",
                  ],
                },
              },
              { extends: true, test: { name: "simulation", include: [SIMULATION], isolate: true } },
              onPostgres("postgres", [findPostgres() ? BOTH_STORES : POSTGRES_STAND_IN]),
            ],
    // Generous, since a timeout here only catches a hang: no test measures speed.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 20 } },
    // Loading the server afresh for each file would cost more than most files' tests.
    isolate: false,
    unstubEnvs: true,
    // Tests spend much of their time waiting on other processes.
    maxWorkers: 4,
  },
}));
