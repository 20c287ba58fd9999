import { Sandbox } from "e2b";
import { describe, expect, test } from "vitest";
import {
  actorOf,
  berth,
  count,
  create,
  failure,
  killAfterTest,
  node,
  output,
  startCounter,
  template,
  visit,
} from "./support.js";

const stateOf = async (sandbox: Sandbox) => (await sandbox.getInfo()).state;
const secondsLeft = async (sandbox: Sandbox) =>
  ((await sandbox.getInfo()).endAt.getTime() - Date.now()) / 1000;
/** Within 50 seconds. */
const about = (seconds: number) => expect.closeTo(seconds, -2);

test("a sandbox is an actor, and is gone once it is killed", async () => {
  const metadata = { "any key": "é &=%20", empty: "" };
  const sized = await template("sized", "--cpu 1 --memory 512Mi --disk-limit 1Gi");
  const sandbox = killAfterTest(await Sandbox.create(sized, { metadata }));
  expect(await Sandbox.getInfo(sandbox.sandboxId)).toMatchObject({
    ...{ sandboxId: sandbox.sandboxId, templateId: "sized", name: "sized", metadata, state: "running" },
    ...{ cpuCount: 1, memoryMB: 512, lifecycle: { onTimeout: "kill", autoResume: false } },
  });
  expect(await secondsLeft(sandbox)).toEqual(about(300));
  expect(await berth(`describe actor ${actorOf(sandbox)}`)).toContain("é &=%20");

  expect(await Sandbox.getFullInfo(sandbox.sandboxId)).toEqual(await sandbox.getInfo());
  expect(sandbox.getMcpUrl()).toBe(`https://50005-${sandbox.sandboxId}.${sandbox.sandboxDomain}/mcp`);
  expect(await failure(sandbox.getMcpToken())).toMatch(/^FileNotFoundError/);

  const [sample, ...more] = await sandbox.getMetrics({ start: new Date(0), end: new Date() });
  expect([sample, more]).toMatchObject([{ cpuCount: 1, memTotal: 2 ** 29, diskTotal: 2 ** 30 }, []]);
  expect(sample.memUsed).toBeGreaterThan(2 ** 20);
  expect(await Sandbox.getMetrics(sandbox.sandboxId, { start: new Date(Date.now() + 3600_000) })).toEqual([]);
  expect(await failure(sandbox.getMetrics({ end: new Date(1000) }))).toContain("does not serve past metrics");

  const running = await sandbox.commands.run("sleep 600", { background: true });
  expect([await sandbox.isRunning(), await sandbox.kill(), await sandbox.isRunning()]).toEqual([
    true,
    true,
    false,
  ]);
  expect(await failure(running.wait())).toMatch(/^(TimeoutError|CommandExitError)/);
  expect(await Sandbox.kill(sandbox.sandboxId)).toBe(false);
  const calls = [
    ...[
      sandbox.getInfo(),
      sandbox.connect(),
      sandbox.pause(),
      sandbox.setTimeout(1000),
      sandbox.fork(),
      sandbox.createSnapshot(),
    ],
    ...[
      sandbox.getMetrics(),
      sandbox.updateNetwork({}),
      sandbox.commands.run("true"),
      Sandbox.connect("no id"),
    ],
  ];
  for (const message of await Promise.all(calls.map(failure)))
    expect(message).toMatch(/^SandboxNotFoundError/);
  expect(await failure(sandbox.files.read("a"))).toMatch(/^TimeoutError.*is not running/);
});

test("a list is filtered, ordered and paged", async () => {
  const metadata = { "list key": "a&b=c %25" };
  const sandboxes = [];
  for (const name of ["base", "base", await template("listed")])
    sandboxes.push(await create({ template: name, metadata }));
  const [first, second, third] = sandboxes.map(({ sandboxId }) => sandboxId);
  await Sandbox.betaPause(second);
  async function pages(query = {}, options = {}) {
    const paginator = Sandbox.list({ query: { metadata, ...query }, ...options });
    const found = [];
    while (paginator.hasNext) found.push((await paginator.nextItems()).map(({ sandboxId }) => sandboxId));
    return found;
  }
  expect(await pages({}, { limit: 2 })).toEqual([[third, second], [first]]);
  expect(await pages({}, { limit: 1, order: "asc" })).toEqual([[first], [second], [third]]);
  expect(await pages({ state: ["paused"] })).toEqual([[second]]);
  expect(await pages({ state: ["running"], template: "base" })).toEqual([[first]]);
  expect(await pages({ startedAfter: (await Sandbox.getInfo(second)).startedAt })).toEqual([[third, second]]);
  expect(await pages({ metadata: { ...metadata, other: "" } })).toEqual([[]]);
  expect(await failure(pages({}, { nextToken: "x" }))).toContain("400: nextToken");
});

describe("a timeout", () => {
  test("is set, is only lengthened by connect, and kills", async () => {
    const sandbox = await create({ timeoutMs: 1000_000 });
    await sandbox.connect({ timeoutMs: 500_000 });
    expect(await secondsLeft(sandbox)).toEqual(about(1000));
    await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 2000_000 });
    expect(await secondsLeft(sandbox)).toEqual(about(2000));
    await Sandbox.setTimeout(sandbox.sandboxId, 0);
    await expect.poll(() => failure(sandbox.getInfo())).toMatch(/^SandboxNotFoundError/);
  });

  test("can pause, after which a request wakes the sandbox with its memory", async () => {
    const lifecycle = { onTimeout: "pause", autoResume: true } as const;
    const sandbox = await create({ lifecycle });
    await startCounter(sandbox);
    expect(await count(sandbox)).toBe(1);
    await sandbox.setTimeout(1000);
    await expect.poll(() => stateOf(sandbox)).toBe("paused");
    await sandbox.setTimeout(1000_000);
    expect([await sandbox.isRunning(), await count(sandbox)]).toEqual([false, 2]);
    expect([(await sandbox.getInfo()).lifecycle, await secondsLeft(sandbox)]).toEqual([
      lifecycle,
      about(1000),
    ]);
    await sandbox.pause();
    expect(await output(sandbox, "sudo whoami")).toBe("root");
  });

  test("can pause without memory", async () => {
    const sandbox = await create({ lifecycle: { onTimeout: { action: "pause", keepMemory: false } } });
    await sandbox.commands.run("sleep 600", { background: true });
    await sandbox.files.write("kept", "yes");
    await sandbox.setTimeout(1000);
    await expect.poll(() => stateOf(sandbox)).toBe("paused");
    await sandbox.connect();
    expect([await sandbox.commands.list(), await sandbox.files.read("kept")]).toEqual([[], "yes"]);
  });
});

test("a paused sandbox waits for connect, and keeps its memory unless it is told not to", async () => {
  const sandbox = await create();
  await startCounter(sandbox);
  expect([await count(sandbox), await sandbox.pause(), await Sandbox.pause(sandbox.sandboxId)]).toEqual([
    1,
    true,
    false,
  ]);
  expect(await failure(sandbox.commands.run("true"))).toMatch(/^SandboxNotFoundError/);
  expect([
    (await visit(sandbox, 8080, "/")).status,
    await sandbox.getMetrics(),
    await stateOf(sandbox),
  ]).toEqual([502, [], "paused"]);
  expect(await count(await Sandbox.connect(sandbox.sandboxId))).toBe(2);

  await sandbox.files.write("kept", "first");
  await sandbox.betaPause();
  await sandbox.connect({ onResume: "reboot" });
  expect([await sandbox.commands.list(), await sandbox.files.read("kept")]).toEqual([[], "first"]);

  await startCounter(sandbox);
  await sandbox.files.write("kept", "second");
  await sandbox.pause({ keepMemory: false });
  await sandbox.connect();
  expect([await sandbox.commands.list(), await sandbox.files.read("kept")]).toEqual([[], "second"]);
});

/** Two pipes go quiet in one wait, and then one is no longer watched. It reports what the next wait sees. */
const EPOLL_PROGRAM = `
import os, select, time
epoll, (live, closed) = select.epoll(), (os.pipe(), os.pipe())
for pipe in live, closed:
    epoll.register(pipe[0], select.EPOLLIN)
    os.write(pipe[1], b"x")
epoll.poll(0)
for pipe in live, closed: os.read(pipe[0], 1)
epoll.poll(0)
epoll.unregister(closed[0])
os.close(closed[1])
os.mkdir("waiting")
while not os.path.exists("go"): time.sleep(0.05)
os.write(live[1], b"x")
os.symlink(" ".join("live" if fd == live[0] else "closed" for fd, _ in epoll.poll(0)), "seen")
`;

test("after a pause or a fork, epoll reports nothing that had stopped being watched", async () => {
  const sandbox = await create();
  await sandbox.files.write("epoll.py", EPOLL_PROGRAM);
  await (await sandbox.commands.run("python3 epoll.py", { background: true, timeoutMs: 0 })).disconnect();
  await expect.poll(() => sandbox.files.exists("waiting")).toBe(true);
  const [fork] = ((await sandbox.fork()) as Sandbox[]).map(killAfterTest);
  await sandbox.pause();
  await sandbox.connect();
  for (const each of [sandbox, fork])
    expect(await output(each, "touch go; until readlink seen; do sleep 0.1; done")).toBe("live");
});

test("memory that holds an empty extended attribute can be restored", async () => {
  const sandbox = await create();
  const python = (code: string) => output(sandbox, `python3 -c 'import os; ${code}'`, { user: "root" });
  await python('os.mknod("/dev/shm/f"); os.setxattr("/dev/shm/f", "user.a", b"")');
  await sandbox.pause();
  await sandbox.connect();
  expect(await python('print(os.getxattr("/dev/shm/f", "user.a"))')).toBe("b''");
});

test("forks and snapshots carry on from a sandbox's memory and files, each on its own", async () => {
  const sandbox = await create({ envs: { A: "1" }, metadata: { kind: "source" } });
  await startCounter(sandbox, "python3 /srv/server.py");
  await sandbox.files.write("note", "source");
  expect(await count(sandbox)).toBe(1);

  const forks = ((await sandbox.fork({ count: 2, timeoutMs: 1000_000 })) as Sandbox[]).map(killAfterTest);
  await forks[0].files.write("note", "fork");
  expect(await Promise.all(forks.map(count))).toEqual([2, 2]);
  expect(await output(forks[1], "echo $A $(cat note) $BERTH_ACTOR")).toBe(`1 source ${actorOf(forks[1])}`);
  expect([(await forks[0].getInfo()).metadata, await secondsLeft(forks[0])]).toEqual([
    { kind: "source" },
    about(1000),
  ]);

  const unnamed = await Sandbox.createSnapshot(sandbox.sandboxId);
  const named = await sandbox.createSnapshot({ name: "saved" });
  expect(named).toEqual({ snapshotId: "saved", names: ["saved"] });
  const paginator = sandbox.listSnapshots({ limit: 1 });
  expect([await paginator.nextItems(), await paginator.nextItems(), paginator.hasNext]).toEqual([
    [named],
    [unnamed],
    false,
  ]);
  expect(await Sandbox.listSnapshots({ name: "saved" }).nextItems()).toEqual([named]);
  expect(await forks[0].listSnapshots().nextItems()).toEqual([]);
  expect(await failure(sandbox.createSnapshot({ name: "saved" }))).toContain("delete the first");
  expect(await failure(sandbox.createSnapshot({ name: "base" }))).toContain("the name of a template");

  await sandbox.kill();
  const restored = await create({ template: "saved" });
  expect([await Sandbox.deleteSnapshot("saved"), await Sandbox.deleteSnapshot("saved")]).toEqual([
    true,
    false,
  ]);
  expect([
    await count(restored),
    await restored.files.read("note"),
    (await restored.getInfo()).templateId,
  ]).toEqual([2, "source", "saved"]);
});

test("the example agent tries its fixes in forks, and keeps the one that works", async () => {
  expect(await node("examples/e2b-agent.mjs")).toBe(
    [
      "first draft: ZeroDivisionError: division by zero",
      "fix 1: AssertionError",
      "fix 2: ok",
      "paused: paused",
      "woken: ok",
      "",
    ].join("\n"),
  );
});
