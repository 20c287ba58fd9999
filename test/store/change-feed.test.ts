import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { ActorSchema } from "../../gen/ateapi/actor_pb.js";
import { ACTORS } from "../../src/domain/actors/tables.js";
import { ChangeFeed } from "../../src/ledger/change-feed.js";
import { encodeChange, encodeCommit } from "../../src/ledger/codec.js";

function changeOf(name) {
  const record = create(ActorSchema, { metadata: { atespace: "default", name } });
  return { table: ACTORS, key: { scope: "default", name }, record, deleted: false };
}

/** A feed with one watcher, over a log whose reads are counted. */
function openFeed() {
  const writer = { head: { storeId: "s", revision: 0 } };
  const log: { revision: number; body: Uint8Array }[] = [];
  const store = {
    reads: 0,
    log: async (after) => (store.reads++, log.filter(({ revision }) => revision > after)),
  };
  const feed = new ChangeFeed(writer, { read: (read) => read(store) } as never, [ACTORS]);
  const { signal } = new AbortController();
  feed.join(signal);
  function commit(name, bytes = 100) {
    const revision = ++writer.head.revision;
    log.push(encodeCommit(revision, [encodeChange(changeOf(name))]));
    feed.committed({ revision, changes: [changeOf(name)], bytes });
  }
  return { feed, store, commit, signal };
}

test("a commit wakes only the watchers that it concerns, who skip what came before", async () => {
  const { feed, commit, signal } = openFeed();
  const waitFor = (name) =>
    feed.waitPast({ storeId: "s", revision: 0 }, { table: ACTORS, scope: "default", name }, signal);
  const [named, wholeAtespace] = [waitFor("a3"), waitFor("")];
  for (const name of ["a1", "a2", "a3"]) commit(name);
  expect(await Promise.all([named, wholeAtespace])).toMatchObject([{ revision: 2 }, { revision: 0 }]);
});

test("large commits push old ones out of memory, and watchers then share one read of them", async () => {
  const { feed, store, commit } = openFeed();
  for (let count = 0; count < 10; count++) commit("large", 3 * 1024 * 1024);
  await feed.after(9);
  expect(store.reads).toBe(0);

  const [[first], [second]] = await Promise.all([feed.after(0), feed.after(0)]);
  expect(first).toBe(second);
  expect(store.reads).toBe(1);
});
