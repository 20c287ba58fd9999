import { expect } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { conditionsOf, hostOf, ref, resources } from "../support/driver.js";
import { printed, rowsOf, test } from "./run-cli.js";

test("a queued resume says why it waits, and is placed when room comes", async ({ berth, cli, start }) => {
  await berth.registeredWorker("w1", { actors: 1 });
  await berth.template();
  await berth.runningActor("a0");
  await berth.actor("a1");
  const resume = start("resume actor a1 --queue --no-wait");
  await resume.shows("actor a1 is SUSPENDED (Waiting: 0 of 1 workers fit: 1 full");
  expect(rowsOf(await cli("get actor a1"))).toMatchObject([{ REASON: "Waiting" }]);
  expect((await cli("explain actor a1")).stdout).toContain("it is waiting in the queue");
  await berth.suspend("a0");
  expect(await resume.done).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("placed on worker w1"),
  });
});

test("a queued resume has left the queue when it fails at --timeout", async ({ berth, cli }) => {
  await berth.template();
  await berth.actor("a1");
  expect(await cli("resume actor a1 --queue --timeout 200ms")).toEqual({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("error: after 1 s in the queue, 0 of 0 workers fit"),
  });
  expect(conditionsOf(await berth.getActor("a1")).Ready).not.toContain("Waiting");
});

test("resize shows the desired and applied sizes apart until the agent answers", async ({
  berth,
  cli,
  start,
}) => {
  const agent = await berth.agent("w1", { cpu: "4", memory: "4Gi", script: { resize: "hold" } });
  await berth.runnableTemplate("web", { resources: resources({ cpu: "1", memory: "1Gi" }) });
  await berth.runningActor("a1");
  expect(await cli("resize actor a1 --cpu 1")).toEqual(
    printed("actor a1 has that size already, from its template"),
  );

  const resize = start("resize actor a1 --cpu 2");
  await resize.shows("Applying: worker w1 is to resize it");
  expect(rowsOf(await cli("get actor a1 -o wide"))).toMatchObject([
    { REASON: "Resizing", DESIRED: "cpu=2,memory=1Gi", APPLIED: "cpu=1,memory=1Gi" },
  ]);
  expect((await cli("describe actor a1")).stdout).toMatch(/Desired size: +cpu=2,.*\nApplied size: +cpu=1,/);
  expect((await cli("explain actor a1")).stdout).toContain(
    "is cpu=2,memory=1Gi, and its applied size cpu=1,",
  );
  agent.answerResize(await agent.resizeOf("a1"));
  expect(await resize.done).toMatchObject({
    code: 0,
    stdout: "actor a1 resized to cpu=2,memory=1Gi on worker w1\n",
  });

  await berth.suspend("a1");
  expect(await cli("resize actor a1 --memory 2Gi")).toEqual(
    printed("actor a1 resized to cpu=2,memory=2Gi for its next resume"),
  );
});

test("a resize that does not fit, or that the driver refuses, fails with the reason", async ({
  berth,
  cli,
}) => {
  await berth.agent("w1", { cpu: "4", script: { resize: { error: "no cgroup" } } });
  await berth.runnableTemplate("web", { resources: resources({ cpu: "1" }) });
  await berth.runningActor("a1");
  for (const [cpu, why] of [
    ["8", "7 more cpu where 3 is free"],
    ["2", "ResizeFailed: no cgroup"],
  ]) {
    expect(await cli(`resize actor a1 --cpu ${cpu}`)).toEqual({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining(why),
    });
  }
  expect(rowsOf(await cli("top workers"))).toMatchObject([{ CPU: "1/4 (25%)" }]);
});

test("taints are added, replaced and removed, and explain names the one in the way", async ({
  berth,
  cli,
}) => {
  await cli("create worker w1 --taint gpu=a100:NoSchedule,spot --taint old");
  await berth.register("w1");
  expect(await cli("taint worker w1 gpu=h100 old:NoSchedule- absent-")).toEqual(
    printed("worker w1 is tainted gpu=h100,spot"),
  );
  for (const verb of ["get", "top"]) {
    expect(rowsOf(await cli(`${verb} workers -o wide`))).toMatchObject([
      { STATE: "ACTIVE,Tainted", TAINTS: "gpu=h100,spot" },
    ]);
  }
  expect((await cli("describe worker w1")).stdout).toMatch(/Taints: +gpu=h100,spot\n/);

  await cli("create template web --sandbox-class gvisor --toleration gpu=a100 --toleration spot");
  await berth.actor("a1");
  expect((await cli("explain actor a1")).stdout).toContain(
    "\n1 worker with a taint that is not tolerated (gpu=h100)\n",
  );
  expect(await cli("taint worker w1 gpu- spot-")).toEqual(printed("worker w1 has no taints"));
  expect(hostOf(await berth.resume("a1"))).toBe("w1");
});

test.for([
  ["gpu=a100", 0],
  ["gpu", 0],
  ["*", 0],
  ["gpu=", 1],
] as const)(
  "with --toleration %s, a resume on gpu=a100 exits %i",
  async ([toleration, code], { berth, cli }) => {
    await cli("create worker w1 --taint gpu=a100");
    await berth.register("w1");
    await cli(`create template web --sandbox-class gvisor --toleration ${toleration}`);
    expect(rowsOf(await cli("get templates -o wide"))).toMatchObject([{ TOLERATIONS: toleration }]);
    await berth.actor("a1");
    expect((await cli("resume actor a1")).code).toBe(code);
  },
);

test("a manifest's tolerations are checked before anything is sent", async ({ cli }) => {
  const manifest =
    "metadata: {name: web}\nsandboxConfig: {sandboxClass: gvisor}\ntolerations:\n- {key: gpu, operator: Exists, effect: NoSchedule}";
  expect((await cli("create template -f -", manifest.replace("NoSchedule", "NoExecute"))).stderr).toContain(
    "stdin:4: tolerations[0].effect: must be NoSchedule",
  );
  expect(await cli("create template -f -", manifest)).toEqual(printed("template web created"));
  expect(rowsOf(await cli("get templates -o wide"))).toMatchObject([{ TOLERATIONS: "gpu" }]);
});

test("a cordon keeps actors off until it is lifted", async ({ berth, cli }) => {
  await berth.registeredWorker("w1");
  await berth.template();
  await berth.actor("a1");
  expect(await cli("cordon worker w1")).toEqual(printed("worker w1 is cordoned, and hosts 0 actors"));
  expect(rowsOf(await cli("get workers"))).toMatchObject([{ STATE: "ACTIVE,Cordoned" }]);
  expect((await cli("resume actor a1")).code).toBe(1);
  expect((await cli("explain actor a1")).stdout).toContain("\n1 worker unavailable (1 cordoned)\n");
  expect(await cli("uncordon worker w1")).toEqual(printed("worker w1 is uncordoned, and hosts 0 actors"));
  expect((await cli("resume actor a1")).code).toBe(0);
});

test("a pool says why it is short, fills, hands out a member and spares it", async ({ berth, cli }) => {
  const pool = async () => rowsOf(await cli("get warmpools"));
  await berth.runnableTemplate();
  expect(await cli("create warmpool p --template web --size 2")).toEqual(printed("warmpool p created"));
  await expect.poll(pool).toMatchObject([{ READY: "0/2", REASON: "NoMatchingWorker", TEMPLATE: "web" }]);
  expect((await cli("describe warmpool p")).stdout).toMatch(
    /Filled +FALSE +NoMatchingWorker .*register a worker/,
  );
  await berth.agent("w1");
  await expect.poll(pool).toMatchObject([{ READY: "2/2", REASON: "Filled" }]);

  const claim = await cli("claim p --id job-1");
  const name = claim.stdout.trimEnd();
  expect(claim).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^p-\S+\n$/),
    stderr: `actor ${name} claimed warm: running on worker w1, at 127.0.0.1:8080\n`,
  });
  expect(await cli("claim p --id job-1")).toEqual(claim);
  expect((await cli(`describe actor ${name}`)).stdout).toMatch(/Warm pool: +p\nClaim: +job-1\n/);
  expect((await cli(`explain actor ${name}`)).stdout).toContain("claimed as job-1 from warm pool p");

  expect(await cli("delete warmpool p")).toEqual(printed("warmpool p deleted"));
  await expect
    .poll(async () => rowsOf(await cli("get actors -o wide")))
    .toMatchObject([{ NAME: name, STATE: "RUNNING", WARMPOOL: "p", CLAIM: "job-1" }]);
});

test("a claim on an empty pool says that it was cold, and can be repeated after a timeout", async ({
  berth,
  cli,
}) => {
  await berth.runnableTemplate();
  await cli("create warmpool p --template web --size 1");
  expect(await cli("scale warmpool p --size 0")).toEqual(printed("warmpool p scaled to 0"));
  const agent = await berth.agent("w1", { script: { RUNNING: "hold" } });
  expect(await cli("claim p --id job-1 --timeout 200ms")).toEqual({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("timed out after 0.2s: claim with the same id again"),
  });
  agent.release();
  const { code, stdout, stderr } = await cli("claim p --id job-1 -o json");
  const { actor, cold } = JSON.parse(stdout);
  expect([code, cold, stderr]).toEqual([0, true, expect.stringContaining("claimed cold")]);

  await berth.suspend(actor.metadata.name);
  expect(await cli("claim p --id job-1")).toEqual({
    code: 1,
    stdout: `${actor.metadata.name}\n`,
    stderr: expect.stringContaining("is SUSPENDED"),
  });
});

test("a bad pool is refused, and a printed one can be created again", async ({ berth, cli }) => {
  await berth.atespace("team");
  await berth.template("team/web");
  const manifest = "metadata: {name: p}\nactorTemplate: {name: web}\nsize: 3";
  await berth.withoutWrites(async () => {
    for (const [line, why] of [
      ["create warmpool p -a team --template web --size 0", "from 1 to 10000"],
      ["create warmpool p -a team --template web --size 10001", "from 1 to 10000"],
      ["create warmpool p -a team --template absent --size 1", "team/absent"],
      ["create warmpool -a team -f -", "stdin:3: size: must be from 1 to 10000"],
    ]) {
      expect(await cli(line, manifest.replace("3", "-3"))).toEqual({
        code: 1,
        stdout: "",
        stderr: expect.stringContaining(why),
      });
    }
  });
  expect(await cli("create warmpool -a team -f -", manifest)).toEqual(printed("warmpool p created"));
  const { stdout } = await cli("get warmpools -A -o yaml");
  await cli("delete warmpool p -a team");
  expect(await cli("create warmpools -f -", stdout)).toEqual(printed("warmpool p created"));
  expect((await berth.client.warmPools.getWarmPool({ warmPool: ref("team/p") })).warmPool?.size).toBe(3);
});

/** Actors a1 and a2 on w1, and w2 with this many slots. */
async function twoWorkers(berth, slots: number, script = {}) {
  const source = await berth.agent("w1");
  await berth.runnableTemplate();
  for (const name of ["a1", "a2"]) await berth.runningActor(name);
  await berth.agent("w2", { actors: slots, script });
  return source;
}

test("a dry run prints where each actor would go, and changes nothing", async ({ berth, cli }) => {
  await twoWorkers(berth, 1);
  const result = await berth.withoutWrites(() => cli("drain worker w1 --evacuate --dry-run"));
  expect(rowsOf(result)).toMatchObject([
    { NAME: "a1", STATE: "PLANNED", TO: "w2" },
    { NAME: "a2", STATE: "BLOCKED", MESSAGE: expect.stringContaining("1 full") },
  ]);
  expect(result).toMatchObject({ code: 1, stderr: "error: 1 actor would stay on worker w1\n" });
  await berth.register("w2", { actors: 2 });
  const { code, stdout } = await cli("drain worker w1 --evacuate --dry-run -o json");
  expect([code, JSON.parse(stdout).plan.map(({ worker }) => worker)]).toEqual([0, ["w2", "w2"]]);
});

test("an evacuation shows its progress, and ends once the actors run elsewhere", async ({
  berth,
  cli,
  start,
}) => {
  const source = await twoWorkers(berth, 2);
  source.hold();
  const drain = start("drain worker w1 --evacuate");
  await drain.shows("If this command is interrupted the evacuation goes on");
  await drain.shows("actor default/a2 is SUSPENDING (to worker w2)\nworker w1: 0 moved, 2 remaining");
  expect(rowsOf(await cli("get worker w1"))).toMatchObject([{ STATE: "DRAINING,Evacuating" }]);
  expect((await cli("describe worker w1")).stdout).toMatch(
    /RUNNING: 0 moved, 2 remaining.*a1 +SUSPENDING +w2/s,
  );
  source.release();
  expect(await drain.done).toMatchObject({ code: 0, stdout: "worker w1 evacuated: 2 actors moved\n" });
  expect(hostOf(await berth.getActor("a2"))).toBe("w2");
});

test("an evacuation names what stays at --timeout, and a second one moves it", async ({ berth, cli }) => {
  await twoWorkers(berth, 0);
  const result = await cli("drain worker w1 --evacuate --timeout 1s");
  expect(rowsOf(result)).toMatchObject(
    ["a1", "a2"].map((NAME) => ({ NAME, STATE: "BLOCKED", MESSAGE: expect.stringContaining("1 full") })),
  );
  expect(result).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("incomplete: 0 moved, 2 remaining."),
  });
  await berth.register("w2", { actors: 2 });
  expect(await cli("drain worker w1 --evacuate")).toMatchObject({
    code: 0,
    stdout: "worker w1 evacuated: 2 actors moved\n",
  });
});

test("an evacuation fails if an actor does not start on its new worker", async ({ berth, cli }) => {
  await twoWorkers(berth, 2, {
    RUNNING: { phase: SandboxPhase.FAILED, reason: "Exited", message: "status 3" },
  });
  await berth.suspend("a2");
  const result = await cli("drain worker w1 --evacuate");
  expect(rowsOf(result)).toMatchObject([
    { NAME: "a1", STATE: "FAILED", MESSAGE: expect.stringContaining("status 3") },
  ]);
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("1 failed") });
});

test("an evacuation fails if its worker is deleted", async ({ berth, cli, start }) => {
  await twoWorkers(berth, 0);
  const drain = start("drain worker w1 --evacuate");
  await drain.shows("BLOCKED");
  await cli("delete worker w1");
  expect(await drain.done).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("w1 was deleted before"),
  });
});
