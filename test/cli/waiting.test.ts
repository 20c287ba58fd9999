import { expect, vi } from "vitest";
import { ActorState, SandboxPhase } from "../../src/index.js";
import type { Berth } from "../support/berth.js";
import { type Script, ScriptedAgent } from "../support/scripted-agent.js";
import { printed, rowsOf, test } from "./run-cli.js";

const PROBING = { phase: SandboxPhase.WORKING, reason: "ProbePending", message: "no answer on /" };
const EXITED = { phase: SandboxPhase.FAILED, reason: "Exited", message: "status 3:\n\u001b[2Jboom" };
const EXITED_TEXT = "Exited: status 3:\\n\\u001b[2Jboom";

function registerRuntime(berth: Berth, schemaVersion: string) {
  return berth.workerService.registerWorker({
    worker: { name: "w1" },
    capacity: { actors: 4 },
    defaultRuntime: { sandboxClass: "gvisor", version: { schemaVersion } },
  });
}

/** Worker w1 with an agent, and actor a1, SUSPENDED. */
async function fleet(berth: Berth, script?: Script) {
  await berth.worker("w1");
  const agent = new ScriptedAgent(berth.grpcAddress, "w1", { script });
  await agent.attach();
  await registerRuntime(berth, "1");
  await berth.control.createActorTemplate({
    actorTemplate: {
      metadata: { atespace: "default", name: "web" },
      sandboxConfig: { sandboxClass: "gvisor" },
      containers: [{ name: "app", image: "app" }],
    },
  });
  await berth.actor("a1");
  return agent;
}

function failed(line: string) {
  return { code: 1, stdout: "", stderr: expect.stringContaining(line) };
}

test("resume shows the condition while it waits, then the address", async ({ berth, start }) => {
  const agent = await fleet(berth, { RUNNING: PROBING });
  const resume = start("resume actor a1");
  await resume.shows("ProbePending");
  agent.release();
  expect(await resume.done).toEqual({
    code: 0,
    stdout: "actor a1 running on worker w1, at 127.0.0.1:8080\n",
    stderr: expect.stringMatching(/actor a1 is RESUMING \(ProbePending: no answer on \/\)\n$/),
  });
});

test.for([
  ["suspend actor a1", "SUSPENDING", "suspended"],
  ["pause actor a1", "SUSPENDING", "paused"],
  ["revert actor a1", "REVERTING", "reverted"],
  ["delete actor a1 --any-state", "DELETING", "deleted"],
])("%s waits for the agent, up to --timeout", async ([line, state, done], { berth, cli, start }) => {
  const agent = await fleet(berth);
  await berth.resume("a1");
  agent.hold();
  const command = start(line);
  await command.shows(`actor a1 is ${state} (`);
  expect(await cli(`${line} --timeout 50ms`)).toEqual(
    failed(`error: timed out after 0.05s: actor a1 is ${state} (S`),
  );
  agent.release();
  expect(await command.done).toMatchObject({ code: 0, stdout: `actor a1 ${done}\n` });
});

test("a failed start exits 1, and the agent's words are only ever shown escaped", async ({ berth, cli }) => {
  await fleet(berth, { RUNNING: EXITED, STOPPED: "hold" });
  expect(await cli("resume actor a1")).toEqual(failed(`left it CRASHED. ${EXITED_TEXT}\n`));
  for (const goal of ["ready", "suspended"])
    expect(await cli(`wait actor a1 --for ${goal}`)).toEqual(
      failed(`error: actor a1 is CRASHED (${EXITED_TEXT})\n`),
    );
  for (const line of ["describe actor a1", "explain actor a1", "get actor a1 -o yaml"]) {
    const { stdout } = await cli(line);
    expect(stdout).toContain("\\u001b[2Jboom");
    expect(stdout).not.toContain("\u001b");
  }
  expect((await cli("describe worker w1")).stdout).toMatch(/^ +default +a1 .* releasing$/m);
});

test("--no-wait returns at once, and wait takes over", async ({ berth, cli, start }) => {
  const agent = await fleet(berth, { RUNNING: PROBING, SAVED: "hold" });
  expect(await cli("resume actor a1 --no-wait")).toEqual(
    printed("actor a1 placed on worker w1, not ready yet"),
  );
  const ready = start("wait actor a1 --for ready");
  await ready.shows("ProbePending");
  expect(await cli("resume actor a1 --timeout 50ms")).toEqual(
    failed("error: timed out after 0.05s: actor a1 is RESUMING (ProbePending: no answer on /)\n"),
  );
  agent.answer(await agent.sandboxOf("a1"));
  expect(await ready.done).toMatchObject({ code: 0, stdout: "actor a1 is ready\n" });

  expect(await cli("suspend actor a1 --no-wait")).toEqual(printed("actor a1 is being suspended"));
  const [suspended, deleted] = ["suspended", "deleted"].map((goal) => start(`wait actor a1 --for ${goal}`));
  await suspended.shows("SUSPENDING");
  agent.release();
  expect(await suspended.done).toMatchObject({ code: 0, stdout: "actor a1 is suspended\n" });
  await deleted.shows("SUSPENDED");
  await cli("delete actor a1");
  expect(await deleted.done).toMatchObject({ code: 0, stdout: "actor a1 is deleted\n" });
});

test("a save that fails ends both suspend and a wait for it", async ({ berth, cli }) => {
  await fleet(berth, { SAVED: { phase: SandboxPhase.SAVE_FAILED, reason: "DiskFull", message: "no room" } });
  await berth.resume("a1");
  expect(await cli("suspend actor a1")).toEqual(failed("DiskFull: no room"));
  expect(await cli("wait actor a1 --for suspended")).toEqual(failed("is RUNNING (DiskFull: no room)"));
  expect(await cli("wait actor a1 --for ready")).toEqual(printed("actor a1 is ready"));
});

test("wait fails at once on what cannot become ready, and carries on to the next name", async ({
  berth,
  cli,
}) => {
  await berth.registeredWorker("w1");
  await berth.template();
  await berth.runningActor("a1");
  expect(await cli("wait actors a0 a1 --for ready")).toEqual({
    code: 1,
    stdout: "",
    stderr:
      "error: there is no actor a0 in atespace default\n" +
      "error: actor a1 is RUNNING (NoAgent: placed, not started: the worker has no agent)\n",
  });
  expect(await cli("wait actor a0 --for deleted")).toEqual(printed("actor a0 is deleted"));
});

test("wait worker outlasts the worker's absence and a restart of the server", async ({ berth, start }) => {
  const wait = start("wait worker w1 --for registered");
  await wait.shows("there is no worker w1");
  await berth.restart({ listen: berth.grpcAddress });
  await berth.worker("w1");
  await wait.shows("worker w1 has not registered");
  await berth.register("w1");
  expect(await wait.done).toMatchObject({ code: 0, stdout: "worker w1 is registered\n" });
});

test("wait gives up at --timeout, saying how things stand", async ({ berth, cli }) => {
  await berth.worker("w1");
  expect(await cli("wait worker w1 --for registered --timeout 1s")).toEqual(
    failed("error: timed out after 1s: worker w1 has not registered\n"),
  );
});

test("memory is dropped only with --allow-cold-start", async ({ berth, cli }) => {
  await fleet(berth);
  await berth.resume("a1");
  await berth.suspend("a1");
  await registerRuntime(berth, "2");
  expect(await cli("resume actor a1")).toEqual(failed("Use --allow-cold-start"));
  expect((await cli("explain actor a1")).stdout).toMatch(
    /1 unable to restore the memory.*Use --allow-cold-start/,
  );
  expect((await cli("explain actor a1 --allow-cold-start")).stdout).toMatch(
    /would go to worker w1.*\nits latest snapshot is 1 \(MEMORY, durable\)\n$/,
  );
  expect((await cli("resume actor a1 --allow-cold-start")).code).toBe(0);
  expect((await berth.getActor("a1")).status?.state).toBe(ActorState.RUNNING);
});

test("get and describe show readiness, the address, and where an actor is paused", async ({ berth, cli }) => {
  await fleet(berth);
  await berth.resume("a1");
  expect(rowsOf(await cli("get actors"))).toMatchObject([{ READY: "TRUE", ADDRESS: "127.0.0.1:8080" }]);
  expect((await cli("describe actor a1")).stdout).toMatch(/^Address: +127.0.0.1:8080$/m);
  await cli("pause actor a1");
  expect(rowsOf(await cli("get actors -o wide"))).toMatchObject([
    { STATE: "SUSPENDED", READY: "FALSE", REASON: "Paused", ADDRESS: "-", SNAPSHOT: "1 (MEMORY, on w1)" },
  ]);
  expect((await cli("describe actor a1")).stdout).toMatch(/^Paused: +on worker w1$/m);
});

test("get and describe show how a worker's agent stands", async ({ berth, cli }) => {
  const agent = await fleet(berth, { RUNNING: { ...EXITED, workerFault: true } });
  const agentColumn = async () => rowsOf(await cli("get worker w1"))[0].AGENT;
  expect(await agentColumn()).toBe("Connected");
  expect(await cli("resume actor a1")).toEqual(failed("left it SUSPENDED"));
  expect(await cli("wait actor a1 --for ready")).toEqual(failed("could not start it"));
  expect(await agentColumn()).toBe("Connected,Benched");
  expect((await cli("describe worker w1")).stdout).toMatch(/^ +Benched +TRUE +Exited .*\\u001b\[2Jboom$/m);
  agent.drop();
  await vi.waitFor(async () => expect(await agentColumn()).toMatch(/^Disconnected/), { timeout: 20_000 });
});
