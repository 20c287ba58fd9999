import { expect } from "vitest";
import { listPages } from "../../src/index.js";
import { test } from "../support/berth.js";
import { names } from "../support/driver.js";

const pathOf = ({ metadata }) => [metadata.atespace, metadata.name].filter(Boolean).join("/");

async function pagesOf(list, field, request) {
  const pages = [];
  for await (const page of listPages(list, request)) pages.push(page[field].map(pathOf));
  return pages;
}

test("lists run in order of atespace, then name, through every page", async ({ berth }) => {
  const { listAtespaces, listActorTemplates, listActors, listWorkers } = berth.control;
  // Joined with a slash, `a-b/x` would sort before `a/x`.
  const paths = ["a/x", "a/y-1", "a/y1", "a-b/m", "default/a"];
  for (const name of ["a-b", "a"]) await berth.atespace(name);
  for (const name of ["w2", "w10", "w1"]) await berth.worker(name);
  for (const path of paths.toReversed()) {
    await berth.template(path);
    await berth.actor(path, { template: path });
  }

  const options = { pageSize: 2 };
  expect(await pagesOf(listWorkers, "workers", { options })).toEqual([["w1", "w10"], ["w2"]]);
  expect(await pagesOf(listAtespaces, "atespaces", { options })).toEqual([["a", "a-b"], ["default"]]);
  for (const [list, field] of [
    [listActorTemplates, "actorTemplates"],
    [listActors, "actors"],
  ]) {
    expect(await pagesOf(list, field, { options })).toEqual([
      paths.slice(0, 2),
      paths.slice(2, 4),
      paths.slice(4),
    ]);
    expect(await pagesOf(list, field, { atespace: "a", options })).toEqual([paths.slice(0, 2), ["a/y1"]]);
    expect(await pagesOf(list, field, { atespace: "a", options: { pageSize: 3 } })).toEqual([
      paths.slice(0, 3),
    ]);
  }
});

test("a token outlives a restart and the deletion of the row that it points at", async ({ berth }) => {
  for (const name of ["b", "c", "d", "f"]) await berth.worker(name);
  const { nextPageToken: pageToken } = await berth.control.listWorkers({ options: { pageSize: 2 } });
  await berth.control.deleteWorker({ worker: { name: "c" } });
  for (const name of ["a", "e"]) await berth.worker(name);
  await berth.restart();
  expect(await pagesOf(berth.control.listWorkers, "workers", { options: { pageToken } })).toEqual([
    ["d", "e", "f"],
  ]);
});

test("a token from one atespace shows nothing of it in another's list", async ({ berth }) => {
  await berth.atespace("a");
  for (const path of ["a/t1", "a/t2", "default/t3"]) await berth.template(path);
  const first = await berth.control.listActorTemplates({ atespace: "a", options: { pageSize: 1 } });
  const request = { atespace: "default", options: { pageToken: first.nextPageToken } };
  const seen = await pagesOf(berth.control.listActorTemplates, "actorTemplates", request).catch((error) => [
    [error.rawMessage],
  ]);
  expect([["default/t3"], [expect.stringContaining("page_token")]]).toContainEqual(seen.flat());
});

test("a page holds at most 1000", async ({ berth }) => {
  await Promise.all(names("s", 1000).map((name) => berth.atespace(name)));
  for (const pageSize of [0, 1001]) {
    const pages = await pagesOf(berth.control.listAtespaces, "atespaces", { options: { pageSize } });
    expect(pages.map((page) => page.length)).toEqual([1000, 1]);
  }
});

test("a worker's assignments are paged, and hold none of another worker's", async ({ berth }) => {
  await berth.template();
  await berth.registeredWorker("w1", { actors: 3 });
  const actors = await Promise.all(names("a", 3).map((name) => berth.runningActor(name)));
  await berth.registeredWorker("w2");
  await berth.runningActor("other");

  const uids = actors.map(({ metadata }) => metadata.uid).sort();
  const request = { worker: { name: "w1" }, options: { pageSize: 2 } };
  const pages = await pagesOf(berth.control.listWorkerActorAssignments, "actorAssignments", request);
  expect(pages).toEqual([uids.slice(0, 2), uids.slice(2)]);
});
