import { randomUUID } from "node:crypto";
import { expect } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { type Berth, test } from "../support/berth.js";
import { conditionsOf, hostOf, names, ref, stateOf } from "../support/driver.js";
import { invalidFields, outcome, refusal } from "../support/refusals.js";
import { ScriptedAgent } from "../support/scripted-agent.js";

/** Actor a1, running on w1. */
async function arrange(berth: Berth, options = {}) {
  const agent = await berth.agent("w1", options);
  await berth.runnableTemplate();
  await berth.runningActor("a1");
  return agent;
}

const newProcess = (berth: Berth, worker = "w1") => new ScriptedAgent(berth.grpcAddress, worker);

test("a stream opens with all that the worker should have, and heals what was missed", async ({ berth }) => {
  const agent = await arrange(berth);
  await Promise.all([berth.runningActor("a2"), berth.runningActor("a3")]);
  await berth.pause("a2");
  await berth.disconnect(agent);
  const suspended = berth.suspend("a3");
  await berth.actorIn("a3", "SUSPENDING");

  agent.received.length = 0;
  await agent.attach();
  const opening = agent.received.slice(0, 5).map((message) => message.case);
  expect(opening).toEqual(["welcome", "localSnapshot", "sandbox", "sandbox", "synced"]);
  expect(stateOf(await suspended)).toBe("SUSPENDED");
  expect(stateOf(await berth.getActor("a1"))).toBe("RUNNING");
});

test("all that a worker must keep is named before Synced, though it changes during the opening", async ({
  berth,
}) => {
  const agent = await berth.agent("w1", { actors: 40, script: { SAVED: "hold" } });
  // Large enough that most of the opening waits on the server while the agent does not read.
  const args = Array(20).fill("x".repeat(4096));
  await berth.runnableTemplate("web", { containers: [{ name: "main", image: "web:1", args }] });
  const [suspending, pausing] = [names("s", 20), names("p", 20)];
  const begin = (verb, name) => berth.control[verb]({ actor: ref(name), noWait: true });
  await Promise.all([...suspending, ...pausing].map((name) => berth.runningActor(name)));
  await Promise.all(pausing.map((name) => begin("pauseActor", name)));
  const saves = await Promise.all(pausing.map((name) => agent.sandboxOf(name, "SAVED")));
  const kept = await Promise.all(suspending.map((name) => agent.sandboxOf(name)));

  await berth.disconnect(agent);
  agent.received.length = 0;
  const readOn = agent.stall();
  const synced = agent.attach();
  await berth.workerWith("w1", { Connected: "TRUE Attached" });
  for (const sandbox of saves) agent.answer(sandbox);
  await Promise.all(pausing.map((name) => berth.actorIn(name, "SUSPENDED")));
  await Promise.all(suspending.map((name) => begin("suspendActor", name)));
  readOn();
  await synced;

  const opening = agent.received.slice(
    0,
    agent.received.findIndex((message) => message.case === "synced"),
  );
  const named = opening.flatMap(({ value }) => [value.id, value.save?.uuid, value.snapshot?.uuid]);
  expect(kept.filter(({ id }) => !named.includes(id)).length, "sandboxes left out").toBe(0);
  expect(saves.filter(({ save }) => !named.includes(save!.uuid)).length, "snapshots left out").toBe(0);
});

test("an agent of the wrong class is refused before it replaces the right one", async ({ berth }) => {
  const agent = await arrange(berth);
  const wrong = () => refusal(newProcess(berth).attach({ sandboxClass: "microvm" }));
  expect(await berth.withoutWrites(wrong)).toMatchObject({
    reason: "SANDBOX_CLASS_MISMATCH",
    message: expect.stringMatching(/gvisor.*microvm/),
  });
  await agent.attach({ sandboxClass: "gvisor" });

  // Only a registration fixes the class.
  await berth.worker("w2");
  await newProcess(berth, "w2").attach({ sandboxClass: "microvm" });
  await berth.register("w2", { sandboxClass: "gvisor" });
});

test("a first attach is refused while the worker hosts actors, and is for good", async ({ berth }) => {
  await Promise.all([berth.registeredWorker("w1"), berth.runnableTemplate()]);
  await berth.runningActor("a1");
  const agent = newProcess(berth);
  expect(await berth.withoutWrites(() => refusal(agent.attach()))).toMatchObject({
    code: "FailedPrecondition",
    reason: "WORKER_HOSTS_ACTORS",
  });
  await berth.suspend("a1");
  await agent.attach();
  await berth.restart();
  expect((await refusal(berth.resume("a1"))).message).toContain("1 unavailable");
});

test("a worker that is absent, or another of the same name, is NOT_FOUND", async ({ berth }) => {
  expect(await outcome(newProcess(berth).attach())).toBe("NOT_FOUND");
  const agent = await berth.agent("w1");
  await berth.control.deleteWorker({ worker: { name: "w1" } });
  await berth.worker("w1");
  expect(await berth.withoutWrites(() => outcome(agent.attach()))).toBe("NOT_FOUND");
});

test("a newer process replaces the older for good, and keeps the sandboxes that it holds", async ({
  berth,
}) => {
  const older = await arrange(berth);
  await berth.runningActor("a2");
  await older.attach();
  expect(older.welcome!.incarnation).toBe(1n);

  const newer = newProcess(berth);
  await newer.attach({ sandboxIds: [(await older.sandboxOf("a1")).id] });
  expect(newer.welcome!.incarnation).toBe(2n);
  expect(await outcome(older.ended)).toBe("AGENT_REPLACED");
  expect(conditionsOf(await berth.getWorker("w1"))).toEqual({ Connected: "TRUE Attached" });
  expect(conditionsOf(await berth.getActor("a1"))).toEqual({ Ready: "TRUE Ready" });
  expect(conditionsOf(await berth.getActor("a2"))).toEqual({ Ready: "FALSE SandboxLost" });

  await berth.disconnect(newer);
  expect(await berth.withoutWrites(() => outcome(older.attach()))).toBe("AGENT_REPLACED");
});

test("an actor that had not started yet is started by the next process", async ({ berth }) => {
  await Promise.all([berth.agent("w1", { script: { RUNNING: "hold" } }), berth.runnableTemplate()]);
  await berth.actor("a1");
  const resumed = berth.resume("a1");
  await berth.actorIn("a1", "RESUMING");
  await newProcess(berth).attach();
  expect(stateOf(await resumed)).toBe("RUNNING");
});

test("a Hello that was held up crashes nothing, and leaves the newer stream alone", async ({ berth }) => {
  const agent = await arrange(berth);
  await agent.attach();
  await agent.caughtUp();
  const { processId } = agent;
  for (const attempt of [1n, 2n]) {
    const late = () => outcome(newProcess(berth).attach({ processId, attempt }));
    expect(await berth.withoutWrites(late)).toBe("SESSION_ENDED");
  }
  expect(stateOf(await berth.suspend("a1"))).toBe("SUSPENDED");
});

test("a report on an ended run, or on another worker's, is refused", async ({ berth }) => {
  const agent = await arrange(berth);
  const ended = await agent.sandboxOf("a1");
  await berth.suspend("a1");
  await berth.resume("a1");
  const current = await agent.sandboxOf("a1");
  const other = await berth.agent("w2");
  for (const [sender, sandbox] of [
    [agent, ended],
    [other, current],
  ] as const) {
    await berth.withoutWrites(async () => {
      sender.answer(sandbox, { phase: SandboxPhase.FAILED });
      await expect.poll(() => sender.sent("refused")).toMatchObject([{ subject: sandbox.id }]);
    });
  }
});

test("a rise of the epoch is only recorded on a worker with an agent", async ({ berth }) => {
  await arrange(berth, { epoch: 1n });
  const before = await berth.getActor("a1");
  expect((await berth.updateWorker("w1", { epoch: 2n })).status).toMatchObject({
    observedEpoch: 2n,
    agent: { incarnation: 1n },
  });
  expect(await berth.getActor("a1")).toEqual(before);
  expect(stateOf(await berth.suspend("a1"))).toBe("SUSPENDED");
});

test("with no other worker, a worker's fault leaves the actor SUSPENDED with the cause", async ({
  berth,
}) => {
  const RUNNING = { phase: SandboxPhase.FAILED, workerFault: true, reason: "NoRuntime", message: "no runsc" };
  await Promise.all([berth.agent("w1", { script: { RUNNING } }), berth.runnableTemplate()]);
  expect((await refusal(berth.runningActor("a1"))).message).toMatch(/SUSPENDED.*no runsc.*1 unavailable/);
  expect(hostOf(await berth.getActor("a1"))).toBeUndefined();
});

test.for([
  ["worker", { worker: "W 1" }],
  ["worker_uid", { workerUid: "7" }],
  ["incarnation", { incarnation: -1n }],
  ["incarnation", { incarnation: 2n ** 63n - 1n }],
  ["sandbox_class", { sandboxClass: "gVisor" }],
  ["process_id", { processId: "" }],
  ["snapshot_store", { snapshotStore: "" }],
  ["snapshot_store", { snapshotStore: "a\nb" }],
  ["sandbox_ids[0]", { sandboxIds: ["../up"] }],
])("a Hello with a bad %s is invalid", async ([field, hello], { shared }) => {
  const worker = randomUUID();
  await shared.worker(worker);
  const attach = () => invalidFields(newProcess(shared, worker).attach(hello));
  expect(await shared.withoutWrites(attach)).toEqual([`hello.${field}`]);
});

test.for([
  ["hello", "hello", { worker: "w1", processId: randomUUID(), snapshotStore: "shared" }],
  ["heartbeat.sandbox_ids[0]", "heartbeat", { sandboxIds: ["\u001b[2J"] }],
  ["sandbox.id", "sandbox", {}],
  ["sandbox.reason", "sandbox", { id: "s", reason: "two words" }],
  ["sandbox.address", "sandbox", { id: "s", address: "<script>" }],
  ["sandbox.fidelity", "sandbox", { id: "s", phase: SandboxPhase.SAVED }],
  ["sandbox.snapshot_uri", "sandbox", { id: "s", snapshotUri: "u".repeat(2049) }],
  ["upload.upload_id", "upload", { snapshotUuid: randomUUID() }],
  ["swept.actor_uid", "swept", {}],
])("a bad %s ends the stream, and the worker says why", async ([field, kind, value], { shared }) => {
  const agent = await shared.agent(randomUUID());
  agent.send({ case: kind, value });
  expect(await invalidFields(agent.ended)).toEqual([field]);
  await shared.workerWith(agent.worker, { Connected: "FALSE Disconnected" });
  expect((await shared.getWorker(agent.worker)).status!.conditions[0].message).toContain(field);
});

test("a stream must begin with a Hello", async ({ shared }) => {
  const agent = newProcess(shared);
  const opened = agent.open();
  agent.send({ case: "heartbeat", value: {} });
  expect(await invalidFields(opened)).toEqual(["hello"]);
});

test("a message or a phase from a newer agent is ignored", async ({ berth }) => {
  const agent = await arrange(berth);
  await berth.withoutWrites(async () => {
    agent.send({ case: undefined });
    agent.answer(await agent.sandboxOf("a1"), { phase: 99 });
    await agent.caughtUp();
  });
});

test("an agent's text is cut to 1,000 bytes, between characters, and reaches the caller", async ({
  berth,
}) => {
  const message = `\u001b\r\n${"🚢".repeat(100_000)}`;
  await berth.agent("w1", { script: { RUNNING: { phase: SandboxPhase.FAILED, message } } });
  await berth.runnableTemplate();
  await berth.actor("a1");
  const kept = `\u001b\r\n${"🚢".repeat(249)}`;
  expect((await refusal(berth.control.resumeActor({ actor: ref("a1") }))).message).toContain(kept);
  expect((await berth.getActor("a1")).status!.crash!.message).toBe(kept);
});
