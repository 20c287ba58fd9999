import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { ACTORS } from "../../src/domain/actors/tables.js";
import { WORKERS } from "../../src/domain/workers/tables.js";
import { ChangeFeed } from "../../src/ledger/change-feed.js";

test("a commit gives bookmarks to few quiet watchers, and later commits to the rest", async () => {
  const writer = { head: { storeId: "store", revision: 0 } };
  const feed = new ChangeFeed(writer, undefined, []);
  const reached = [];
  for (let index = 0; index < 250; index++) {
    const { signal } = new AbortController();
    feed.join(signal);
    void feed
      .waitPast(writer.head, { table: WORKERS, scope: "", name: `w${index}` }, signal)
      .then(({ revision }) => (reached[index] = revision));
  }

  const changes = Array(400).fill({ table: ACTORS, key: { scope: "default", name: "a1" } });
  for (let revision = 400; revision <= 2000; revision += 400) {
    writer.head = { storeId: "store", revision };
    feed.committed({ revision, changes, bytes: 1 });
    await setImmediate();
  }
  expect(reached).toEqual([...Array(100).fill(1200), ...Array(100).fill(1600), ...Array(50).fill(2000)]);
});
