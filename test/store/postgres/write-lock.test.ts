import { expect, onTestFinished } from "vitest";
import { openStore } from "../../../src/control/store.js";
import { test } from "../../support/berth.js";
import { proxyTo } from "../../support/replicas.js";

test("a frozen holder is ended and can commit nothing, whatever language the server speaks", async ({
  database,
}) => {
  const proxy = await proxyTo(database);
  // An error's severity is translated. A word of the same length keeps the message's framing.
  proxy.rewrite = (bytes) => Buffer.from(bytes.toString("latin1").replace("SERROR\0", "SHATAA\0"), "latin1");
  const frozen = await openStore(database.location);
  const waiter = await openStore(proxy.reroute(database.location));
  onTestFinished(() => frozen.close().then(() => waiter.close()));

  const stale = await frozen.lock();
  const head = await stale.head();
  await (await waiter.lock()).release();
  await expect(
    stale.commit({ rows: [], entry: undefined, head: { ...head, revision: 7 } }),
  ).rejects.toThrow();
  await stale.release();
  expect(await frozen.head()).toEqual(head);
});
