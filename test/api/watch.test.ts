import { createClient } from "@connectrpc/connect";
import { createConnectTransport, createGrpcWebTransport } from "@connectrpc/connect-node";
import { expect } from "vitest";
import { WatchEvent, WatchService } from "../../src/index.js";
import { type Berth, test } from "../support/berth.js";
import { names, stateOf } from "../support/driver.js";
import { invalidFields, refusal } from "../support/refusals.js";
import { bulkyLabels, Watcher } from "../support/watcher.js";

const workers = (berth: Berth, request = {}) => new Watcher(berth.grpcAddress, "watchWorkers", request);
const actors = (berth: Berth, request = {}) => new Watcher(berth.grpcAddress, "watchActors", request);
const deleteWorker = (berth: Berth, name) => berth.control.deleteWorker({ worker: { name } });
const watchesOpen = async (berth: Berth) => (await berth.metrics()).value("berth_watches_open");
const EXPIRED = { code: "OutOfRange", reason: "BOOKMARK_EXPIRED" };

test("a watch opens with what exists, then gives each change in order", async ({ berth }) => {
  await Promise.all([berth.worker("w2"), berth.registeredWorker("w1")]);
  const watch = workers(berth);
  expect(await watch.through("SYNCED")).toEqual(["PUT w1 v2", "PUT w2 v1", "SYNCED"]);
  expect(watch.seen.map(({ bookmark }) => bookmark !== "")).toEqual([false, false, true]);

  const registered = await berth.register("w2");
  await berth.template();
  await deleteWorker(berth, "w1");
  await berth.worker("w1");
  expect(await watch.through("PUT w1")).toEqual(["PUT w2 v2", "DELETED w1 v2", "PUT w1 v1"]);
  expect(watch.seen[3].record).toEqual(registered);
});

test("a watch shows every state that an actor passes through", async ({ berth }) => {
  await Promise.all([berth.agent("w1"), berth.runnableTemplate()]);
  const watch = actors(berth);
  await watch.through("SYNCED");
  await berth.runningActor("a1");
  await berth.suspend("a1");
  await berth.deleteActor("a1");
  await watch.through("DELETED");
  expect(watch.seen.slice(1, -1).map(({ record }) => stateOf(record))).toEqual([
    "SUSPENDED",
    "RESUMING",
    "RUNNING",
    "SUSPENDING",
    "SUSPENDED",
  ]);
});

test("a name or an atespace narrows both the opening and the changes", async ({ berth }) => {
  await berth.atespace("team");
  await Promise.all([berth.template(), berth.template("team/web"), berth.worker("w1")]);
  const add = (path) => berth.actor(path, { template: path.replace(/\w+$/, "web") });
  await Promise.all(["a1", "team/a1"].map(add));
  const watches = [
    actors(berth),
    actors(berth, { atespace: "team" }),
    actors(berth, { atespace: "team", name: "last" }),
  ];
  expect(await Promise.all(watches.map((watch) => watch.through("SYNCED")))).toEqual([
    ["PUT default/a1 v1", "PUT team/a1 v1", "SYNCED"],
    ["PUT team/a1 v1", "SYNCED"],
    ["SYNCED"],
  ]);
  for (const path of ["last", "team/a2", "team/last"]) await add(path);
  expect(await Promise.all(watches.map((watch) => watch.through("PUT team/last")))).toEqual([
    ["PUT default/last v1", "PUT team/a2 v1", "PUT team/last v1"],
    ["PUT team/a2 v1", "PUT team/last v1"],
    ["PUT team/last v1"],
  ]);

  await berth.worker("w2");
  const one = workers(berth, { name: "w2" });
  expect(await one.through("SYNCED")).toEqual(["PUT w2 v1", "SYNCED"]);
  for (const name of ["w1", "w2"]) await berth.register(name);
  expect(await one.through("PUT w2")).toEqual(["PUT w2 v2"]);
});

test("an opening of many pages, amid writes, neither goes backwards nor misses a change", async ({
  berth,
}) => {
  const live = names("w", 200).sort();
  await Promise.all(live.map((name) => berth.worker(name, { labels: bulkyLabels() })));
  const watch = workers(berth);
  // Each round changes, deletes and adds workers on both sides of the page that the server has reached.
  for (let round = 0; round < 8; round++) {
    for (let count = 0; count < 20; count++) await watch.next();
    const gone = [...live.splice(round, 1), ...live.splice(-1 - round, 1)];
    await Promise.all([
      ...live.filter((_, n) => n % 10 === 0).map((name) => berth.register(name, { actors: round + 1 })),
      ...gone.map((name) => deleteWorker(berth, name)),
      ...[`a${round}`, `z${round}`].map((name) => berth.worker(name)),
    ]);
  }
  await watch.through("SYNCED");
  const opening = watch.seen.map(({ event }) => event);
  expect(opening, "the writes overlapped the opening").toContain("DELETED");
  await berth.worker("last");
  await watch.through("PUT last");

  const versions = new Map();
  for (const { event, name, version, line } of watch.seen.filter(({ record }) => record)) {
    if (event === "DELETED") expect(versions.get(name), line).toBe(version);
    else if (versions.has(name)) expect(version, line).toBe(versions.get(name) + 1);
    if (event === "DELETED") versions.delete(name);
    else versions.set(name, version);
  }
  const stored = (await berth.control.listWorkers({})).workers;
  expect(versions).toEqual(
    new Map(stored.map(({ metadata }) => [metadata!.name, Number(metadata!.version)])),
  );
});

test("every bookmark resumes just after its message, even within a commit or after a restart", async ({
  berth,
}) => {
  await Promise.all([berth.registeredWorker("w1"), berth.template()]);
  await Promise.all(names("a", 3).map((name) => berth.runningActor(name)));
  const first = actors(berth);
  await first.through("SYNCED");
  await deleteWorker(berth, "w1");
  await berth.actor("last");
  const lines = await first.through("PUT default/last");
  expect(lines).toHaveLength(4);

  const restarted = berth.restart();
  expect((await refusal(first.next())).code).toBe("Unavailable");
  await restarted;
  for (const [index, { bookmark }] of first.seen.slice(-5, -1).entries()) {
    const resumed = await actors(berth, { bookmark }).through("PUT default/last");
    expect(resumed).toEqual(["SYNCED", ...lines.slice(index)]);
  }
});

test("a bookmark that is too old, or from another store, is OUT_OF_RANGE", async ({ berth, shared }) => {
  await berth.restart({ logRevisionsKept: 5 });
  const [own, foreign] = [workers(berth), workers(shared)];
  await Promise.all([own.next(), foreign.next()]);
  own.close();
  await expect.poll(() => watchesOpen(berth)).toBe(0);
  for (const name of names("w", 15)) await berth.worker(name);

  const ahead = own.bookmark.replace(/\d+$/, "999999");
  for (const bookmark of [own.bookmark, foreign.bookmark, ahead])
    expect(await refusal(workers(berth, { bookmark }).next()), bookmark).toMatchObject(EXPIRED);
  await expect.poll(() => watchesOpen(berth)).toBe(0);
});

test("a quiet watch gets fresh bookmarks, and a stalled one is left behind, not buffered for", async ({
  berth,
}) => {
  await berth.restart({ logRevisionsKept: 2000 });
  const [quiet, stalled] = [workers(berth, { name: "quiet" }), workers(berth)];
  await Promise.all([quiet.next(), stalled.next(), berth.template()]);
  await Promise.all(names("w", 60).map((name) => berth.worker(name, { labels: bulkyLabels() })));
  await berth.registeredWorker("host", { actors: 100 });
  const crowd = names("a", 100);
  await Promise.all(crowd.map((name) => berth.actor(name)));
  // More changes than the server holds in memory.
  while ((await berth.checkLedger()).revision < 4400n)
    await Promise.all(crowd.map((name) => berth.resume(name).then(() => berth.suspend(name))));

  expect(await refusal(stalled.through("PUT host"))).toMatchObject(EXPIRED);
  await berth.worker("quiet");
  expect((await quiet.through("PUT quiet")).join()).toMatch(/^(BOOKMARK,){3,6}PUT quiet v1$/);
  const resumed = workers(berth, { name: "quiet", bookmark: quiet.seen.at(-2)!.bookmark });
  expect(await resumed.through("PUT quiet")).toEqual(["SYNCED", "PUT quiet v1"]);
});

test("a bad request is invalid", async ({ shared }) => {
  expect(await invalidFields(workers(shared, { bookmark: "12" }).next())).toEqual(["bookmark"]);
  expect(await invalidFields(workers(shared, { name: "W 1" }).next())).toEqual(["name"]);
  expect(await invalidFields(actors(shared, { name: "a1" }).next())).toEqual(["atespace"]);
});

test.for([
  ["Connect", createConnectTransport],
  ["gRPC-Web", createGrpcWebTransport],
] as const)(
  "a watch over %s follows changes, and ends when its caller leaves",
  async ([, transport], { berth }) => {
    const client = createClient(
      WatchService,
      transport({ baseUrl: `http://${berth.httpAddress}`, httpVersion: "1.1" }),
    );
    const leave = new AbortController();
    const messages = client.watchWorkers({}, { signal: leave.signal })[Symbol.asyncIterator]();
    expect((await messages.next()).value.event).toBe(WatchEvent.SYNCED);
    const worker = await berth.worker("w1");
    expect((await messages.next()).value).toMatchObject({ event: WatchEvent.PUT, worker });
    expect(await watchesOpen(berth)).toBe(1);
    leave.abort();
    await expect.poll(() => watchesOpen(berth)).toBe(0);

    const foreign = client.watchWorkers({ bookmark: `${"0".repeat(32)}.1` })[Symbol.asyncIterator]();
    expect(await refusal(foreign.next())).toMatchObject(EXPIRED);
  },
);
