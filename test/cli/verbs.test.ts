import { expect } from "vitest";
import { ActorState, WorkerState } from "../../src/index.js";
import { hostOf } from "../support/driver.js";
import { printed, test } from "./run-cli.js";

test("a worker is created and registered, and an actor is placed on it", async ({ berth, cli }) => {
  expect(await cli("create worker w1 --pool gpu --node n1 --label zone=a,tier=1 --label spot=")).toEqual(
    printed("worker w1 created"),
  );
  expect(await cli("register worker w1 --sandbox-class gvisor --actors 8 --cpu 4 --memory 8Gi")).toEqual(
    printed("worker w1 registered: class gvisor, 8 slots, 4 cpu, 8Gi memory"),
  );
  await cli("create template web --sandbox-class gvisor --cpu 500m --memory 1Gi");
  await cli("create actor a1 --template web");
  expect(await cli("resume actor a1")).toEqual(
    printed("actor a1 placed on worker w1, not started: the worker has no agent"),
  );
  expect((await cli("resume actor a1")).stdout).toContain("already placed on worker w1");

  const limits = (cpu: string, memory: string) => ({ limits: [{ quantity: cpu }, { quantity: memory }] });
  expect(await berth.getWorker("w1")).toMatchObject({
    workerPool: "gpu",
    nodeName: "n1",
    labels: { zone: "a", tier: "1", spot: "" },
    status: {
      capacity: { actors: 8, resources: limits("4", "8Gi") },
      allocated: { actors: 1, resources: limits("500m", "1Gi") },
    },
  });
});

test("a second class is refused in one line that names both", async ({ berth, cli }) => {
  await berth.registeredWorker("w1");
  const result = await berth.withoutWrites(() =>
    cli("register worker w1 --sandbox-class microvm --actors 8"),
  );
  expect(result).toEqual({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(/^error: .*gvisor.*microvm.*\n$/),
  });
});

test("the selectors of a template and of an actor both count", async ({ berth, cli }) => {
  await berth.registeredWorker("w1", { labels: { zone: "a" } });
  await berth.registeredWorker("w2", { labels: { gpu: "yes" } });
  await cli("create template web --sandbox-class gvisor --selector zone=a");
  await cli("create actor a1 --template web --selector gpu=yes");
  expect(await cli("resume actor a1")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("0 of 2 workers fit"),
  });
  await berth.registeredWorker("w3", { labels: { zone: "a", gpu: "yes" } });
  await cli("resume actor a1");
  expect(hostOf(await berth.getActor("a1"))).toBe("w3");
});

test.for([
  ["suspend", "suspended"],
  ["pause", "paused"],
  ["revert", "reverted"],
])("%s leaves a running actor suspended", async ([verb, done], { berth, cli }) => {
  await berth.registeredWorker("w1");
  await berth.template();
  await berth.runningActor("a1");
  expect(await cli(`${verb} actors a1`)).toEqual(printed(`actor a1 ${done}`));
  expect((await berth.getActor("a1")).status?.state).toBe(ActorState.SUSPENDED);
});

test("-a scopes a command, and a template may come from another atespace", async ({ berth, cli }) => {
  await berth.template();
  expect(await cli("create atespace team")).toEqual(printed("atespace team created"));
  expect((await cli("create actor a1 -a team --template web")).code).toBe(1);
  expect((await cli("create actor a1 -a team --template default/web")).code).toBe(0);
  expect((await cli("delete actor a1")).code).toBe(1);
  expect((await cli("delete atespace team")).code).toBe(1);
  expect(await cli("delete actor a1 -a team")).toEqual(printed("actor a1 deleted"));
  expect(await cli("delete atespace team")).toEqual(printed("atespace team deleted"));
  expect(await cli("delete template web")).toEqual(printed("template web deleted"));
});

test("a running actor is deleted only with --any-state", async ({ berth, cli }) => {
  await berth.registeredWorker("w1");
  await berth.template();
  await berth.runningActor("a1");
  expect(await cli("delete actor a1")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("--any-state"),
  });
  expect(await cli("delete actor a1 --any-state")).toEqual(printed("actor a1 deleted"));
  expect(await berth.assignments("w1")).toEqual([]);
});

test("one refused name does not stop the others, but fails the command", async ({ berth, cli }) => {
  await berth.worker("w1");
  await berth.worker("w3");
  expect(await cli("delete workers w1 w2 w3")).toEqual({
    code: 1,
    stdout: "worker w1 deleted\nworker w3 deleted\n",
    stderr: expect.stringMatching(/^error: .*w2.*\n$/),
  });
});

test("a change prints the object with -o", async ({ berth, cli }) => {
  await berth.worker("w1");
  expect(JSON.parse((await cli("drain worker w1 -o json")).stdout).status.state).toBe(
    "WORKER_STATE_DRAINING",
  );
  expect((await berth.getWorker("w1")).status?.state).toBe(WorkerState.DRAINING);
});

test("describe shows what a worker hosts, and why an actor crashed", async ({ berth, cli }) => {
  await berth.registeredWorker("w1", { cpu: "2" });
  await berth.template("web", { cpu: "500m" });
  await berth.runningActor("a1");
  const worker = (await cli("describe worker w1")).stdout;
  expect(worker).toMatch(/^Class: +gvisor$/m);
  expect(worker).toMatch(/^ +default +a1 +500m +- +held$/m);
  expect((await cli("describe actor a1")).stdout).toMatch(/^ +Ready +UNKNOWN +NoAgent /m);

  await cli("delete worker w1");
  expect((await cli("describe actor a1")).stdout).toMatch(/^State: +CRASHED\nCrash: +.*w1/m);
});

test("explain counts workers by rule and changes nothing", async ({ berth, cli }) => {
  await berth.worker("w1");
  await berth.registeredWorker("w2", { sandboxClass: "microvm" });
  await berth.template();
  await berth.actor("a1");
  expect(await cli("explain actor a1")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("0 of 2 workers fit: 1 not registered, 1 of another class"),
  });
  await berth.registeredWorker("w3");
  const { stdout } = await berth.withoutWrites(() => cli("explain actor a1 -o json"));
  expect(JSON.parse(stdout)).toMatchObject({ worker: "w3", eligibleWorkers: 1 });
});

test("check passes a sound ledger", async ({ berth, cli }) => {
  await berth.registeredWorker("w1");
  const { revision } = await berth.checkLedger();
  expect(await cli("check")).toEqual(
    printed(`the ledger is sound at revision ${revision}: 1 worker, 0 actors, 0 assignments`),
  );
});

test("an actor's labels, variables and timers are given at creation, and changed by set", async ({
  berth,
  cli,
}) => {
  await cli("create template box --sandbox-class gvisor --image oci:box --interactive --ttl 30d");
  await cli("create actor a1 --template box --label team=a --env LIST=a,b=c --idle-suspend 5m");
  await cli("create actor a2 --template box");
  expect(await berth.getActor("a1")).toMatchObject({
    env: [{ name: "LIST", value: "a,b=c" }],
    idleSuspendSeconds: 300,
  });
  expect((await cli("get actors -l team=a")).stdout).toMatch(/^NAME.*\na1 .*\n$/);
  expect((await cli("describe actor a1")).stdout).toMatch(/Variables: +LIST\n[^]*Expires: /);

  expect(await cli("set actor a1 --ttl 0 --remove-env LIST --public-port 80")).toEqual(
    printed("actor a1 changed"),
  );
  expect(await berth.getActor("a1")).toMatchObject({ env: [], publicPorts: [80], status: { expireAtMs: 0 } });
  expect((await cli("set actor a1 --ttl 500ms")).stderr).toContain("Write whole seconds");
});

test("a suspended actor is given another template, and keeps its selector", async ({ berth, cli }) => {
  for (const name of ["web", "shell"]) await cli(`create template ${name} --sandbox-class gvisor`);
  await cli("create actor a1 --template web --selector zone=a --label team=b");
  expect(await cli("set actor a1 --template shell")).toEqual(printed("actor a1 changed"));
  expect(await berth.getActor("a1")).toMatchObject({
    actorTemplate: { name: "shell" },
    workerSelector: { matchLabels: { zone: "a" } },
    labels: { team: "b" },
  });
});
