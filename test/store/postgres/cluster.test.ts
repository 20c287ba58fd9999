import { expect } from "vitest";
import { test } from "../../support/berth.js";
import { findPostgres, sql } from "../../support/postgres.js";

test.skipIf(!findPostgres())("this half of the suite runs on PostgreSQL", async ({ berth, database }) => {
  await berth.worker("w1");
  expect(await sql(database.location, "SELECT name FROM berth_workers")).toEqual([{ name: "w1" }]);
});
