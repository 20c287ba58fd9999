import { expect, vi } from "vitest";
import {
  Code,
  ConnectError,
  createBerthClient,
  WatchEvent,
  WatchService,
  type WatchUpdate,
  watchWorkers,
  type Worker,
} from "../../src/index.js";
import { test } from "../support/berth.js";
import { standIn } from "./stand-in.js";

async function take(watch: AsyncGenerator<WatchUpdate<Worker>, void>, count: number) {
  const seen = [];
  while (seen.length < count) {
    const update = (await watch.next()).value;
    seen.push(update && "object" in update ? `${update.type} ${update.object.metadata?.name}` : update?.type);
  }
  return seen;
}

test("a watch starts after a bookmark, and afresh if that is of no use", async ({ berth }) => {
  await berth.worker("w1");
  let bookmark = "";
  for await (const update of watchWorkers(berth.client)) {
    if (update.type !== "synced") continue;
    bookmark = update.bookmark;
    break;
  }
  await berth.worker("w2");
  expect(await take(watchWorkers(berth.client, { bookmark }), 2)).toEqual(["synced", "put w2"]);
  const foreign = watchWorkers(berth.client, { bookmark: `${"0".repeat(32)}.1` });
  expect(await take(foreign, 4)).toEqual(["reset", "put w1", "put w2", "synced"]);
  await expect(watchWorkers(berth.client, { bookmark: "?" }).next()).rejects.toMatchObject({
    code: Code.InvalidArgument,
  });
});

test("leaving the loop ends the call, and closing the client ends the loop", async ({ berth }) => {
  const open = async () =>
    /^berth_watches_open (\d+)/m.exec(await (await berth.fetch("/metrics")).text())![1];
  const [left, closed] = [watchWorkers(berth.client), watchWorkers(berth.client)];
  await Promise.all([left.next(), closed.next()]);
  expect(await open()).toBe("2");
  await left.return();
  await vi.waitFor(async () => expect(await open()).toBe("1"), { timeout: 20_000 });
  const next = closed.next();
  berth.client.close();
  expect((await next).done).toBe(true);
  expect(await take(watchWorkers(berth.client), 1)).toEqual(["synced"]);
});

test("retries are bounded, and a server that never answered gets none", async ({ berth, onTestFinished }) => {
  const client = createBerthClient({ server: berth.grpcAddress });
  onTestFinished(() => client.close());
  const failures: number[] = [];
  const options = { retriesMax: 2, onRetry: (_: unknown, count: number) => failures.push(count) };
  const watch = watchWorkers(client, options);
  await watch.next();
  await berth.stop();
  await expect(watch.next()).rejects.toMatchObject({ code: Code.Unavailable });
  await expect(watchWorkers(client, options).next()).rejects.toMatchObject({ code: Code.Unavailable });
  expect(failures).toEqual([1, 2]);
});

test("each opening that is cut short is taken back", async ({ onTestFinished }) => {
  let calls = 0;
  const server = await standIn((router) =>
    router.rpc(WatchService.method.watchWorkers, async function* () {
      yield { event: WatchEvent.PUT, worker: { metadata: { name: `w${++calls}` } } };
      if (calls < 3) throw new ConnectError("cut", Code.Unavailable);
      yield { event: WatchEvent.SYNCED, bookmark: "b" };
    }),
  );
  const client = createBerthClient({ server });
  onTestFinished(() => client.close());
  expect(await take(watchWorkers(client), 6)).toEqual([
    "put w1",
    "reset",
    "put w2",
    "reset",
    "put w3",
    "synced",
  ]);
});
