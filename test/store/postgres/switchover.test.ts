import { expect, onTestFinished } from "vitest";
import { test } from "../../support/berth.js";
import { startPostgresPair } from "../../support/postgres-pair.js";
import { sql } from "../../support/postgres.js";

test("a pair swaps back and forth, and loses no commit", async () => {
  const pair = await startPostgresPair();
  onTestFinished(() => pair.remove());
  await sql(pair.url, "CREATE TABLE swaps (number integer)");
  for (const number of [1, 2]) {
    await sql(pair.url, `INSERT INTO swaps VALUES (${number})`);
    await pair.swap();
    await expect(sql(pair.url, "DELETE FROM swaps")).rejects.toMatchObject({ code: "25006" });
    pair.moveAddress();
  }
  expect(await sql(pair.url, "DELETE FROM swaps RETURNING number")).toEqual([{ number: 1 }, { number: 2 }]);
});
