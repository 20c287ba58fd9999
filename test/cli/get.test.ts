import { expect } from "vitest";
import { parse } from "yaml";
import { Control } from "../../src/index.js";
import { standIn } from "../client/stand-in.js";
import { enqueue } from "../support/capacity.js";
import { names } from "../support/driver.js";
import { namesIn, rowsOf, runCli, test } from "./run-cli.js";

test.for(["get", "top"])(
  "%s gives an unregistered worker no class, and a filter leaves it out",
  async (verb, { berth, cli }) => {
    await berth.worker("w1");
    await berth.registeredWorker("w2");
    await berth.registeredWorker("w3", { sandboxClass: "microvm" });
    expect(rowsOf(await cli(`${verb} workers`)).map((row) => row.CLASS)).toEqual(["", "gvisor", "microvm"]);
    expect(namesIn(await cli(`${verb} workers --sandbox-class gvisor`))).toEqual(["w2"]);
    expect(await cli(`${verb} workers --sandbox-class unknown`)).toEqual({
      code: 0,
      stdout: "",
      stderr: "No workers match.\n",
    });
  },
);

test("top shows what is booked against capacity", async ({ berth, cli }) => {
  await berth.registeredWorker("w1", { actors: 4, cpu: "2", memory: "8Gi" });
  await berth.template("web", { cpu: "1.5", memory: "512Mi" });
  await berth.runningActor("a1");
  expect(rowsOf(await cli("top worker w1"))).toMatchObject([
    { ACTORS: "1/4 (25%)", CPU: "1500m/2 (75%)", MEMORY: "512Mi/8Gi (6%)" },
  ]);
});

test("top calls a worker full when its cpu is all booked, though it has free slots", async ({
  berth,
  cli,
}) => {
  await berth.template("web", { cpu: "1" });
  await berth.registeredWorker("w1", { cpu: "1" });
  await berth.runningActor("a1");
  await berth.registeredWorker("w2", { cpu: "1" });
  expect(rowsOf(await cli("top workers -o wide"))).toMatchObject([{ FULL: "yes" }, { FULL: "no" }]);

  // It has no agent, so it is now out of service.
  await berth.restartInPlace({ requireAgents: true });
  expect(rowsOf(await cli("top workers -o wide"))).toMatchObject([{ FULL: "no" }, { FULL: "no" }]);
});

test("-l takes Kubernetes' selectors", async ({ berth, cli }) => {
  await berth.worker("a", { labels: { zone: "a", gpu: "" } });
  await berth.worker("b", { labels: { zone: "b" } });
  await berth.worker("c");
  for (const [selector, expected] of Object.entries({
    "zone=a": "a",
    "zone==b": "b",
    "zone!=a": "bc",
    "gpu=": "a",
    gpu: "a",
    "!gpu": "bc",
    constructor: "",
    "zone in (a, b),!gpu": "b",
    "zone notin (b)": "ac",
  })) {
    expect(namesIn(await cli(["get", "workers", "-l", selector])).join(""), selector).toBe(expected);
  }
  expect(namesIn(await cli("get workers -l !gpu -l zone"))).toEqual(["b"]);
  expect(rowsOf(await cli("get worker a -o wide"))).toMatchObject([{ NODE: "a", LABELS: "gpu=,zone=a" }]);
});

test("actors are listed by atespace, and filtered by their template's class", async ({ berth, cli }) => {
  await berth.atespace("team");
  await berth.template();
  await berth.template("team/web", { sandboxClass: "microvm" });
  await berth.actor("a1");
  await berth.actor("team/a2", { template: "team/web" });
  await berth.actor("team/a3");
  expect(namesIn(await cli("get actors"))).toEqual(["a1"]);
  expect(namesIn(await cli("get actors -a team"))).toEqual(["a2", "a3"]);
  expect(rowsOf(await cli("get actors -A --sandbox-class gvisor"))).toMatchObject([
    { ATESPACE: "default", NAME: "a1", TEMPLATE: "web", STATE: "SUSPENDED" },
    { ATESPACE: "team", NAME: "a3", TEMPLATE: "default/web" },
  ]);
  expect(rowsOf(await cli("get templates -A --sandbox-class microvm"))).toMatchObject([{ ATESPACE: "team" }]);
  expect(namesIn(await cli("get atespaces"))).toEqual(["default", "team"]);
});

test("--pool and --state narrow a list, named objects and a watch alike", async ({ berth, cli, start }) => {
  await berth.registeredWorker("w1", { pool: "gpu", actors: 1 });
  await berth.worker("w2");
  await berth.template();
  await Promise.all(names("a", 3).map((name) => berth.actor(name)));
  const watch = start("get actors -w --state running");
  await watch.shows("EVENT");
  await berth.resume("a0");
  await enqueue(berth, "a1");
  for (const [command, expected] of Object.entries({
    "top workers --pool gpu": ["w1"],
    "get workers w1 w2 --pool default": ["w2"],
    "get actors --state RUNNING": ["a0"],
    "get actors --state suspended": ["a1", "a2"],
    "get actors --state waiting": ["a1"],
    "get actors a0 a1 a2 --state waiting": ["a1"],
  }))
    expect(namesIn(await cli(command)), command).toEqual(expected);
  await berth.suspend("a0");
  await watch.shows("a1");
  expect(rowsOf(await watch.leave()).map(({ NAME, STATE }) => `${NAME} ${STATE}`)).toEqual([
    "a0 RUNNING",
    "a0 SUSPENDED",
    "a1 RUNNING",
  ]);
  expect(await cli("get actors --state asleep")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("or waiting"),
  });
  expect(await cli("get workers --state running")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("leave out --state"),
  });
});

test("one name prints the object, and a listing one List response", async ({ berth, cli }) => {
  expect(JSON.parse((await cli("get workers -o json")).stdout)).toEqual({ workers: [] });
  const all = names("w", 3);
  await Promise.all(all.map((name) => berth.worker(name)));

  const list = JSON.parse((await cli("get workers -o json")).stdout);
  expect(Object.keys(list)).toEqual(["workers"]);
  expect(list.workers.map((worker) => worker.metadata.name)).toEqual(all);
  expect(JSON.parse((await cli("get worker w0 -o json")).stdout)).toEqual(list.workers[0]);
  expect(parse((await cli("get workers w0 w1 -o yaml")).stdout)).toEqual({
    workers: list.workers.slice(0, 2),
  });
});

test.for(["json", "yaml"])("a %s listing joins every page, empty ones too", async (format) => {
  const pages = [["w0", "w1"], [], ["w2"]].map((page) => page.map((name) => ({ metadata: { name } })));
  const server = await standIn((router) =>
    router.rpc(Control.method.listWorkers, ({ options }) => {
      const index = Number(options!.pageToken);
      return { workers: pages[index], nextPageToken: index + 1 < pages.length ? String(index + 1) : "" };
    }),
  );
  const { stdout } = await runCli(`get workers -o ${format} --server ${server}`);
  expect((format === "json" ? JSON.parse : parse)(stdout)).toEqual({ workers: pages.flat() });
});

test("a missing name is reported, and the others are still shown", async ({ berth, cli }) => {
  await berth.worker("w1");
  const result = await cli("get workers w0 w1");
  expect(namesIn(result)).toEqual(["w1"]);
  expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(/^error: .*w0.*\n$/) });
});

test("control characters are escaped in a document, and read back the same", async ({ berth, cli }) => {
  const args = ["\u001b[2J", "a\u009bb", "a\u202eb", "one\n\ttwo\n", "yes", "1.10"];
  await berth.control.createActorTemplate({
    actorTemplate: {
      metadata: { atespace: "default", name: "web" },
      sandboxConfig: { sandboxClass: "gvisor" },
      containers: [{ name: "app", image: "app", args }],
    },
  });
  for (const format of ["json", "yaml"]) {
    const { stdout } = await cli(`get template web -o ${format}`);
    expect(stdout).toMatch(/^[ -~\n]+$/);
    expect(parse(stdout, { version: "1.1" }).containers[0].args).toEqual(args);
  }
});
