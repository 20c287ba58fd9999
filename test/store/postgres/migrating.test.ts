import { expect } from "vitest";
import { openStore } from "../../../src/control/store.js";
import { test } from "../../support/berth.js";
import { COMMIT } from "../../support/proxy.js";
import { proxyTo } from "../../support/replicas.js";

test("a replica that freezes while it migrates holds the others up for seconds only", async ({
  database,
}) => {
  const proxy = await proxyTo(database);
  const frozen = proxy.after("CREATE TABLE berth_head", "stall");
  openStore(proxy.reroute(database.location), { timeoutMs: 500 }).catch(() => undefined);
  await frozen;

  const versions: number[] = [];
  const driver = await openStore(database.location, { onMigrated: (from) => versions.push(from) });
  await driver.close();
  expect(versions).toEqual([0]);
});

test("a migration whose commit went unanswered does not claim that nothing was changed", async ({
  database,
}) => {
  const proxy = await proxyTo(database);
  const cut = proxy.after(COMMIT, "cut").then(() => proxy.close());
  await expect(openStore(proxy.reroute(database.location), { timeoutMs: 3000 })).rejects.toThrow(
    "may or may not have been migrated",
  );
  await cut;
});
