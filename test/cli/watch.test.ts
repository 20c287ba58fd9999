import { expect } from "vitest";
import { parseAllDocuments } from "yaml";
import { fromJson, WatchActorsResponseSchema, WatchEvent } from "../../src/index.js";
import { createDatabase } from "../support/database.js";
import { rowsOf, test } from "./run-cli.js";

function eventsIn(result: { stdout: string }) {
  return rowsOf(result).map(({ EVENT, NAME }) => `${EVENT} ${NAME}`);
}

test("a table opens with what there is, and misses and repeats nothing over a restart", async ({
  berth,
  start,
}) => {
  await berth.worker("w1");
  const watch = start("get workers --watch -o wide");
  await watch.shows("w1");
  const listen = berth.grpcAddress;
  // The change is made where the watch cannot see it.
  await berth.restart();
  await berth.registeredWorker("w2");
  await berth.control.deleteWorker({ worker: { name: "w1" } });
  await berth.restart({ listen });
  await watch.shows("DELETED");
  const result = await watch.leave();
  expect(eventsIn(result)).toEqual(["PUT w1", "PUT w2", "PUT w2", "DELETED w1"]);
  expect(rowsOf(result)[2]).toMatchObject({ CLASS: "gvisor", NODE: "w2" });
  expect(result).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^the watch was cut .*reconnecting\n$/),
  });
});

test("a watch that cannot resume fails rather than hide the gap", async ({
  berth,
  start,
  onTestFinished,
}) => {
  const other = await createDatabase();
  onTestFinished(() => other.drop());
  const watch = start("get workers -w");
  await watch.shows("EVENT");
  await berth.restart({ listen: berth.grpcAddress, db: other.location });
  expect(await watch.done).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("changes may be missing"),
  });
});

test.for([
  [
    "json",
    (text: string) =>
      text
        .trimEnd()
        .split("\n")
        .map((line) => JSON.parse(line)),
  ],
  ["yaml", (text: string) => parseAllDocuments(text).map((document) => document.toJS())],
] as const)("-o %s prints the API's watch responses", async ([format, parse], { berth, start }) => {
  await berth.template();
  await berth.actor("a1");
  const watch = start(`get actors a1 a3 -w -o ${format}`);
  await watch.shows("SYNCED");
  await berth.actor("a2");
  const a3 = await berth.actor("a3");
  await watch.shows("a3");
  const messages = parse((await watch.leave()).stdout).map((each) =>
    fromJson(WatchActorsResponseSchema, each),
  );
  expect(messages).toMatchObject([
    { event: WatchEvent.PUT, actor: { metadata: { name: "a1" } }, bookmark: "" },
    { event: WatchEvent.SYNCED, bookmark: expect.stringMatching(/./) },
    { event: WatchEvent.PUT, actor: a3, bookmark: expect.stringMatching(/./) },
  ]);
});

test("a worker that leaves the selection is shown leaving, and no more", async ({ berth, start }) => {
  await berth.worker("w1", { labels: { zone: "a" } });
  await berth.worker("w2");
  const watch = start("get workers -w -l zone=a");
  await watch.shows("w1");
  await berth.updateWorker("w1", { labels: { zone: "b" } });
  await berth.control.deleteWorker({ worker: { name: "w1" } });
  await berth.updateWorker("w2", { labels: { zone: "a" } });
  await watch.shows("w2");
  expect(eventsIn(await watch.leave())).toEqual(["PUT w1", "PUT w1", "PUT w2"]);
});

test("actors are watched by class, in every atespace", async ({ berth, start }) => {
  await berth.template("web");
  await berth.template("vm", { sandboxClass: "microvm" });
  await berth.atespace("team");
  const watch = start("get actors -A -w --sandbox-class microvm");
  await watch.shows("ATESPACE");
  await berth.actor("a1");
  await berth.actor("team/a2", { template: "vm" });
  await berth.control.deleteActor({ actor: { atespace: "team", name: "a2" } });
  await watch.shows("DELETED");
  expect(eventsIn(await watch.leave())).toEqual(["PUT a2", "DELETED a2"]);
});
