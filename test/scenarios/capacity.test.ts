import { expect } from "vitest";
import { SandboxPhase, WorkerState } from "../../src/index.js";
import { startBerth, test } from "../support/berth.js";
import {
  booked,
  BRISK,
  claim,
  createPool,
  enqueue,
  evacuate,
  evacuationWith,
  members,
  messageOf,
  poolWith,
  readyIs,
  resize,
} from "../support/capacity.js";
import { hostOf, names, resources, stateOf } from "../support/driver.js";
import { outcome, refusal, tally } from "../support/refusals.js";

const w1 = { worker: { name: "w1" } };

test("a waiter is placed by whatever makes room on another replica (Kubernetes 122284)", async ({
  berth: a,
  database,
}) => {
  const b = await startBerth({ db: database.location });
  await a.template();
  async function placedBy(name, makeRoom, selector?) {
    await Promise.all([a.actor(name, { selector }), a.actor(`${name}-gone`, { selector })]);
    const gone = await enqueue(a, `${name}-gone`);
    const { placed } = await enqueue(a, name);
    gone.hangUp();
    await readyIs(b, `${name}-gone`, "FALSE Suspended");
    await makeRoom();
    expect(stateOf(await b.getActor(name)), name).toBe("RUNNING");
    expect(hostOf(await placed)).toBe("w1");
    expect(stateOf(await b.getActor(`${name}-gone`))).toBe("SUSPENDED");
  }

  await placedBy("registration", () => b.registeredWorker("w1", { actors: 3 }));
  await b.client.capacity.cordonWorker(w1);
  await placedBy("uncordon", () => b.client.capacity.uncordonWorker(w1));
  await placedBy("label", () => b.updateWorker("w1", { labels: { zone: "a" } }), { zone: "a" });
  await placedBy("capacity", () => b.register("w1", { actors: 4 }));
  await placedBy("slot", () => b.suspend("capacity"));
});

test("50 claims at once, each sent to two replicas, share no member (agent-sandbox 418, 431)", async ({
  berth: a,
  database,
}) => {
  const b = await startBerth({ db: database.location });
  await Promise.all([a.agent("w1", { actors: 100 }), a.runnableTemplate()]);
  await createPool(a, 20);
  await poolWith(a, { ready: 20 });
  const warm = (await members(a)).map(({ metadata }) => metadata!.uid);

  const answers = await Promise.all(names("c", 50).map((id) => Promise.all([claim(a, id), claim(b, id)])));
  for (const [first, second] of answers) expect(second).toEqual(first);
  const claimed = answers.map(([{ uid }]) => uid);
  expect(new Set(claimed).size).toBe(50);
  expect(claimed).toEqual(expect.arrayContaining(warm));
  expect(answers.map(([{ actor }]) => actor.status!.claimId)).toEqual(names("c", 50));
  await expect.poll(async () => tally((await members(b)).map(stateOf))).toEqual({ RUNNING: 20 });
});

test("a pool whose members never turn ready stays at 25, and says why (agent-sandbox 1215)", async ({
  berth,
  database,
}) => {
  await berth.restart(BRISK);
  const other = await startBerth({ db: database.location, ...BRISK });
  const RUNNING = { phase: SandboxPhase.WORKING, reason: "Probing", message: "connection refused" };
  const [agent] = await Promise.all([
    berth.agent("w1", { actors: 100, script: { RUNNING } }),
    berth.runnableTemplate(),
  ]);
  await createPool(berth, 25);
  const stalled = { ready: 0, starting: 25, namesUsed: 25n, Filled: "FALSE Starting" };
  await expect
    .poll(async () => messageOf(await poolWith(other, stalled), "Filled"))
    .toContain("Probing: connection refused");

  // Members that are being stopped count too: only the one whose stop is confirmed is replaced.
  agent.script.STOPPED = "hold";
  const [first, second] = (await members(berth)).map(({ metadata }) => metadata!.name);
  for (const name of [first, second]) void outcome(berth.deleteActor(name, { anyState: true }));
  await poolWith(other, { starting: 23, namesUsed: 25n });
  agent.answer(await agent.sandboxOf(first, "STOPPED"));
  await poolWith(other, { starting: 24, namesUsed: 26n });
  expect(await members(berth)).toHaveLength(25);
});

test("no claim gets a member on a worker that drains (agent-sandbox 1136)", async ({ berth }) => {
  await Promise.all([
    berth.agent("w1", { actors: 20 }),
    berth.agent("w2", { actors: 20 }),
    berth.runnableTemplate(),
  ]);
  await createPool(berth, 6);
  await poolWith(berth, { ready: 6 });
  expect(tally((await members(berth)).map(hostOf))).toEqual({ w1: 3, w2: 3 });

  await berth.control.drainWorker(w1);
  const claims = await Promise.all(names("c", 6).map((id) => claim(berth, id)));
  expect(tally(claims.map(({ actor }) => hostOf(actor)))).toEqual({ w2: 6 });
  await expect.poll(async () => tally((await members(berth)).map(hostOf))).toEqual({ w2: 6 });
});

test("a growth races a new actor, and an impossible one holds nothing (Kubernetes 126891, 135107)", async ({
  berth: a,
  database,
}) => {
  const b = await startBerth({ db: database.location });
  await Promise.all([
    a.agent("w1", { cpu: "4" }),
    a.runnableTemplate("web", { resources: resources({ cpu: "2" }) }),
  ]);
  await Promise.all([a.runningActor("a1"), a.actor("a2")]);
  const raced = await Promise.all([outcome(resize(a, "a1", { cpu: "4" })), outcome(b.resume("a2"))]);
  expect(raced.join()).toMatch(/^(OK,FLEET_FULL|RESIZE_DOES_NOT_FIT,OK)$/);
  expect(await booked(a)).toEqual({ cpu: "4" });

  await Promise.all([resize(a, "a1", { cpu: "2" }), a.suspend("a2")]);
  expect(await a.withoutWrites(() => refusal(resize(a, "a1", { cpu: "8" })))).toMatchObject({
    reason: "RESIZE_DOES_NOT_FIT",
    message: expect.stringContaining("6 more cpu where 2 is free"),
  });
  expect(hostOf(await b.resume("a2"))).toBe("w1");
});

test("a cordon holds from its answer on, and only an operator lifts it (CubeSandbox 563)", async ({
  berth,
}) => {
  const [agent] = await Promise.all([berth.agent("w1", { actors: 100 }), berth.runnableTemplate()]);
  await Promise.all([...names("a", 30), "late"].map((name) => berth.actor(name)));
  const burst = names("a", 6).map(async (_, lane) => {
    for (const name of names("a", 30).slice(5 * lane, 5 * lane + 5)) await outcome(berth.resume(name));
  });
  await agent.sandboxOf("a0");
  const { worker } = await berth.client.capacity.cordonWorker(w1);
  await Promise.all(burst);
  expect(await berth.assignments("w1")).toHaveLength(worker!.status!.allocated!.actors);

  await berth.restartInPlace();
  await agent.attach();
  await berth.register("w1", { actors: 200 });
  const { metadata } = await berth.getWorker("w1");
  const status = { state: WorkerState.ACTIVE, cordoned: false };
  await berth.control.updateWorker({ worker: { metadata, labels: { zone: "a" }, epoch: 2n, status } });
  expect(await outcome(berth.resume("late"))).toBe("NO_MATCHING_WORKER");
  await berth.client.capacity.uncordonWorker(w1);
  expect(hostOf(await berth.resume("late"))).toBe("w1");
});

test("a worker's actors move with their state, or what blocks them is named (Substrate 1526)", async ({
  berth: a,
  database,
}) => {
  const b = await startBerth({ db: database.location });
  const [from] = await Promise.all([a.agent("w1", { labels: { disk: "ssd" } }), a.runnableTemplate()]);
  const [, stuck] = await Promise.all([
    a.runningActor("free"),
    a.runningActor("stuck", { selector: { disk: "ssd" } }),
  ]);
  const to = await b.agent("w2");
  await evacuate(b, "w1", { timeoutSeconds: 1 });

  const { restore } = await to.sandboxOf("free");
  expect(from.sent("sandbox").flatMap(({ save }) => save ?? [])).toEqual([restore]);
  expect(hostOf(await a.actorIn("free", "RUNNING"))).toBe("w2");
  expect((await evacuationWith(a, "w1", { state: "INCOMPLETE" })).stuck).toContain(
    "1 not matching the selector",
  );
  expect(await a.getActor("stuck")).toEqual(stuck);
});
