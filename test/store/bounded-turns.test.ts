import { create } from "@bufbuild/protobuf";
import { expect } from "vitest";
import { ActorSchema, ActorState } from "../../gen/ateapi/actor_pb.js";
import { EvacuationState, RegisterWorkerRequestSchema, WorkerSchema } from "../../gen/ateapi/worker_pb.js";
import { Verb } from "../../gen/berth/store/v1/store_pb.js";
import { HelloSchema } from "../../gen/berth/v1/agent_pb.js";
import { WarmPoolSchema } from "../../gen/berth/v1/warm_pool_pb.js";
import { preview } from "../../src/control/evacuation-preview.js";
import { Upkeep } from "../../src/control/upkeep.js";
import { createActor } from "../../src/domain/actors/actors.js";
import { suspendActor } from "../../src/domain/actors/lifecycle.js";
import { countStates } from "../../src/domain/actors/roster.js";
import { ACTORS } from "../../src/domain/actors/tables.js";
import { attach } from "../../src/domain/agents/attachment.js";
import { endLease, keepLease } from "../../src/domain/agents/leases.js";
import { CRASHES } from "../../src/domain/crashes/tables.js";
import { beginEvacuation, tendEvacuation } from "../../src/domain/evacuation/evacuation.js";
import { find } from "../../src/domain/objects.js";
import { resumeOrQueue } from "../../src/domain/queue/queue.js";
import { WAITERS } from "../../src/domain/queue/tables.js";
import { RESOURCES } from "../../src/domain/resources.js";
import { MEMBERS, POOLS } from "../../src/domain/warm-pools/tables.js";
import { tendPool } from "../../src/domain/warm-pools/upkeep.js";
import { createPool, deletePool, scalePool } from "../../src/domain/warm-pools/warm-pools.js";
import { registerWorker } from "../../src/domain/workers/registration.js";
import { TIMERS, WORKERS } from "../../src/domain/workers/tables.js";
import { createWorker, deleteWorker, updateWorker } from "../../src/domain/workers/workers.js";
import { keyOf } from "../../src/model/refs.js";
import { names, ref } from "../support/driver.js";
import { outcomes, populate, resume, test } from "./support.js";

/** More than two slices. */
const MANY = 300;
const W1 = { atespace: "", name: "w1" };
const actors = names("a", MANY);
const all = (commands) => (ledger) => commands.map((each) => each(ledger));
const loaded = (ledger) => ledger.need(ACTORS, actors.map(ref).map(keyOf));
const actor = (ledger, name) => find(ledger, ACTORS, ref(name));

const register = (name, slots) => (ledger) =>
  registerWorker(
    ledger,
    create(RegisterWorkerRequestSchema, {
      worker: { name },
      capacity: { actors: slots },
      defaultRuntime: { sandboxClass: "gvisor" },
    }),
  );
const addWorker = (name, slots, labels = {}) =>
  all([
    (ledger) => createWorker(ledger, create(WorkerSchema, { metadata: { name }, labels })),
    register(name, slots),
  ]);
const enqueue = (name) => (ledger) =>
  resumeOrQueue(ledger, actor(ledger, name), false, { id: name, replica: "r1", dueMs: 1e9 });
const setEpoch = (epoch) => (ledger) => updateWorker(ledger, { ...find(ledger, WORKERS, W1), epoch });
const addActor = (name, selector?) => (ledger) =>
  createActor(
    ledger,
    create(ActorSchema, {
      metadata: ref(name),
      actorTemplate: ref("web"),
      workerSelector: selector && { matchLabels: selector },
    }),
  );

/** A writer whose worker w1 has `slots`, with many actors. Once `watch` is called, the ledger is audited after every commit. */
async function fleet(open, slots) {
  let watching = false;
  const found: unknown[] = [];
  const server = await open({
    async tamper(commit) {
      await commit();
      if (watching) found.push(...(await server.discrepancies()));
    },
  });
  await server.run(populate({ slots: 0, actors: 0 }));
  await Promise.all([server.run(register("w1", slots)), ...actors.map((name) => server.run(addActor(name)))]);
  return {
    ...server,
    look: (read) => server.writer.look(read),
    watch() {
      watching = true;
      server.turns.length = 0;
    },
    expectSlices() {
      expect(found).toEqual([]);
      expect(server.turns.length).toBeGreaterThan(2);
      expect(Math.max(...server.turns.map(({ fetches }) => fetches))).toBeLessThanOrEqual(6);
    },
  };
}

test.for([
  ["deleted", (ledger) => deleteWorker(ledger, W1, undefined)],
  ["restarted", setEpoch(2n)],
])(
  "the many actors of a worker that is %s crash a slice at a time, before the answer",
  async ([, command], { open }) => {
    const { run, look, watch, expectSlices } = await fleet(open, MANY);
    await run(all([loaded, setEpoch(1n), ...actors.map(resume)]));
    watch();
    await run(command);
    expect(await look((view) => [view.count(CRASHES), view.count(TIMERS)])).toEqual([MANY, 0]);
    expectSlices();
  },
);

test("another server finishes a deletion that the first could not", async ({ open }) => {
  let commitsLeft = Infinity;
  const first = await open({
    tamper: (commit) => (commitsLeft-- > 0 ? commit() : Promise.reject(new Error("down"))),
  });
  await first.run(populate({ slots: MANY, actors: 0 }));
  await first.run(all([loaded, ...actors.map((name) => addActor(name)), ...actors.map(resume)]));
  commitsLeft = 1;
  expect(await outcomes([first.run((ledger) => deleteWorker(ledger, W1, undefined))])).toEqual([
    "STORE_UNAVAILABLE",
  ]);

  const { writer, discrepancies } = await open();
  const now = { nowMs: 0, reprieveMs: 0, expiredLeases: [] };
  const due = await writer.look((view) => RESOURCES.flatMap((resource) => resource.due?.(view, now) ?? []));
  await Promise.all(due.map((command) => writer.runInBackground(command)));
  expect(await writer.look((view) => [view.count(WORKERS), view.count(CRASHES)])).toEqual([0, MANY]);
  expect(await discrepancies()).toEqual([]);
});

test("a long queue is served in slices, and a new resume takes only the room that it leaves", async ({
  open,
}) => {
  const { run, look, watch, expectSlices } = await fleet(open, 0);
  await run(all([loaded, ...actors.map(enqueue)]));
  await run(all([addActor("late"), addActor("later")]));
  watch();
  const calls = [register("w1", MANY + 1), resume("late"), resume("later")].map((each) => run(each));
  expect(await outcomes(calls)).toEqual(["ok", "ok", "FLEET_FULL"]);
  expect(await look((view) => [view.count(WAITERS), view.count(TIMERS)])).toEqual([0, 0]);
  expectSlices();
});

test("suspends that each make room for a waiter share a few fetches", async ({ open }) => {
  const { run, look, turns } = await fleet(open, MANY / 2);
  await run(all([loaded, ...actors.map(enqueue)]));
  turns.length = 0;
  const suspend = (name) => (ledger) => suspendActor(ledger, actor(ledger, name), Verb.SUSPEND);
  await Promise.all(actors.slice(0, MANY / 2).map((name) => run(suspend(name))));
  expect(await look((view) => view.count(WAITERS))).toBe(0);
  expect(Math.max(...turns.map(({ fetches }) => fetches))).toBeLessThanOrEqual(3);
});

test("a replica's many workers and waiters are let go in slices, and its lease last", async ({ open }) => {
  const { run, look, watch, expectSlices } = await fleet(open, 0);
  const hello = (worker) => (ledger) =>
    attach(ledger, create(HelloSchema, { worker, processId: "p" }), worker, "r1");
  const workers = names("x", MANY).flatMap((name) => [addWorker(name, 0), hello(name)]);
  await run(all([loaded, (ledger) => keepLease(ledger, "r1"), ...workers, ...actors.map(enqueue)]));
  watch();
  await run((ledger) => endLease(ledger, "r1", "it stopped"));
  expect(await look((view) => [view.count(WAITERS), view.count(TIMERS)])).toEqual([0, MANY]);
  expect(await run((ledger) => ledger.clock.renewedMs)).toEqual({});
  expectSlices();
});

test("a large warm pool fills and is deleted in slices", async ({ open }) => {
  const { run, look, watch, expectSlices } = await fleet(open, MANY);
  await run((ledger) =>
    createPool(ledger, create(WarmPoolSchema, { metadata: ref("p"), actorTemplate: ref("web"), size: MANY })),
  );
  const sizes: number[] = [];
  for (let step = 0; step < 3; step++) {
    await run((ledger) => tendPool(ledger, keyOf(ref("p"))));
    sizes.push(await look((view) => view.count(MEMBERS)));
  }
  expect(sizes).toEqual([128, 256, MANY]);
  watch();
  await run((ledger) => deletePool(ledger, ref("p"), undefined));
  expect(await look((view) => [view.count(POOLS), view.count(MEMBERS)])).toEqual([0, 0]);
  expectSlices();
});

test("an evacuation finds the few actors that can move behind many that cannot", async ({ open }) => {
  const { run, look } = await fleet(open, 0);
  const pinned = names("pinned", MANY);
  const free = names("unpinned", 20);
  await run(addWorker("source", 2 * MANY, { disk: "ssd" }));
  await Promise.all(
    [...pinned.map((name) => addActor(name, { disk: "ssd" })), ...free.map((name) => addActor(name))].map(
      (each) => run(each),
    ),
  );
  await Promise.all([...pinned, ...free].map((name) => run(resume(name))));
  await run(register("w1", 20));

  const source = { atespace: "", name: "source" };
  const begun = await run((ledger) => beginEvacuation(ledger, source, 60_000, false));
  expect(begun.status.evacuation.remaining).toBe(MANY + 20);
  for (let step = 0; step < 2; step++) await run((ledger) => tendEvacuation(ledger, "source"));
  const { evacuation } = await run((ledger) => find(ledger, WORKERS, source).status);
  expect(evacuation).toMatchObject({ state: EvacuationState.RUNNING, moved: 20, remaining: MANY });
  expect((await look((view) => countStates(view, "default"))).get(ActorState.RUNNING)).toBe(MANY + 20);
});

test("the dry run of a large evacuation counts the room that its earlier slices take", async ({ open }) => {
  const { run, writer } = await fleet(open, 2 * MANY);
  const more = names("b", MANY);
  await Promise.all(more.map((name) => run(addActor(name))));
  await Promise.all([...actors, ...more].map((name) => run(resume(name))));
  await run(addWorker("w2", 500));
  const { plan } = await preview(writer, W1, false);
  expect([plan.length, plan.filter(({ worker }) => worker === "w2").length]).toEqual([2 * MANY, 500]);
});

test("a call does not wait behind background work", async ({ open }) => {
  const { writer, run } = await open();
  const order: string[] = [];
  const background = names("b", 2000).map((name) =>
    writer.runInBackground({ name, reads: [], decide() {} }).then(() => order.push(name)),
  );
  await Promise.all([...background, run(() => {}).then(() => order.push("call"))]);
  expect(order[0]).toBe("call");
});

test("a step of upkeep that takes many turns holds up no other", async ({ open }) => {
  const { writer, run } = await fleet(open, 1);
  const slow = {
    ...writer,
    runInBackground: (step) =>
      step.subject === "slow" ? new Promise(() => {}) : writer.runInBackground(step),
  };
  const upkeep = new Upkeep(slow, expect.unreachable);
  writer.addFollower(upkeep);
  const draining = { status: { evacuation: { state: EvacuationState.RUNNING } } };
  upkeep.committed({ changes: [{ table: WORKERS, key: { scope: "", name: "slow" }, record: draining }] });
  await run((ledger) =>
    createPool(ledger, create(WarmPoolSchema, { metadata: ref("p"), actorTemplate: ref("web"), size: 1 })),
  );
  await expect.poll(() => writer.look((view) => view.count(MEMBERS))).toBe(1);
  await run((ledger) => scalePool(ledger, ref("p"), 0));
  await expect.poll(() => writer.look((view) => view.count(MEMBERS))).toBe(0);
  upkeep.stop();
});
